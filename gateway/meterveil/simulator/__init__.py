"""Simulated sites and meters."""
