"""Model updates on a gateway."""
