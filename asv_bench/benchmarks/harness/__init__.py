"""What the asv suite and the peer comparison share: data, peers, cases and the stopwatch.

asv imports every module here for every commit, so none may import a peer, build an array or
touch a numbaknn name at import.
"""
