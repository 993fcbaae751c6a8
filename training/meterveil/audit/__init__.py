"""Scores a releaser against fresh attackers."""
