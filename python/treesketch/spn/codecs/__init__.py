"""The paper's compression schemes: for a simplex, for a Gaussian, and for a whole network."""
