"""Where live readings come from."""
