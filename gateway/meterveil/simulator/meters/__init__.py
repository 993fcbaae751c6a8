"""Simulated meters that speak the real protocols, on a pseudo-terminal or a loopback port."""
