"""Trees on the columns: learning one, counting along it, and its graphical model."""
