"""Exact pairwise distances and nearest-neighbour search."""
