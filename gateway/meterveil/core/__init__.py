"""What turns readings into releases. Clock and randomness are handed in."""
