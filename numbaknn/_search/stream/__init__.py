"""A screen for when one side is small, and encoding the other would cost more than searching it.

The small side is packed into float panels. The tile reads the large side's rows where they lie.
"""
