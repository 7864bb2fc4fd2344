"""Users' arrays, frames, metrics and filters, checked and turned into requests."""
