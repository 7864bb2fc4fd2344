"""Benchmarks of numbaknn: the asv suite and the comparison with its peers."""
