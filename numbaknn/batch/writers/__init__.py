"""Writing results a piece at a time, in each format's own conventions."""
