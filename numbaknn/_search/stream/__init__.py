"""A screen for when one side is small, and encoding the other would cost more than searching it.

Each worker packs some queries into float32 panels, and streams the training rows past them. It
needs no sample and no preparation, so a whole search is one launch.
"""
