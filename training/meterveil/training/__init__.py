"""Trains a releaser against an adversary."""
