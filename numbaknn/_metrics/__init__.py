"""The metrics: their reference distances, and what the fast paths may assume about each."""
