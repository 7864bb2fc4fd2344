"""Times numbaknn beside its peers: `python -m asv_bench.compare`."""
