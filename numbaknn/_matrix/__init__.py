"""Distance matrices.

`direct` gives every cell its reference distance. `tiled` runs the register tile, tests each cell
against a bound on its rounding error (`plan`), and gives the reference distance to those that
fail. `textbook` holds the two-loop and one-loop kernels.
"""
