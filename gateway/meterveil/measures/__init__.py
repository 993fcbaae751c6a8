"""The load-hiding measures of Arzamasov and Böhm (arXiv 2408.06460). Start at `catalogue`."""
