"""The screen: rule rows out by bounds on encoded rows, and verify those that remain."""
