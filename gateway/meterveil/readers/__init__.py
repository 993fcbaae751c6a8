"""History files, as utilities and home systems write them."""
