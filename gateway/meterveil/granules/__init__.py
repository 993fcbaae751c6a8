"""Information granules, plain and differentially private."""
