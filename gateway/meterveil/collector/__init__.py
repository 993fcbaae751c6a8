"""The utility's subscriber."""
