"""What is behind an `Index`: its changing rows, its file, and the short way for one query."""
