"""How code is compiled, cached, launched and given memory. Nothing here knows about distances."""
