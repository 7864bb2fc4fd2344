"""Rows of any kind, read in place, and the check of their values."""
