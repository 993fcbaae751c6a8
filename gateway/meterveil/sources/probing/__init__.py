"""Finds out what is at the end of a cable, a URL or in a capture."""
