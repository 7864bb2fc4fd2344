"""The asv suite, one file a topic."""
