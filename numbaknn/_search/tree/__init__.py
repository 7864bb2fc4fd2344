"""A k-d order of the rows, and a walk through the boxes around them."""
