"""Load-hiding privacy measures."""
