"""Attackers that learn one site's occupancy from what it publishes."""
