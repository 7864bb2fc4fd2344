"""Running tasks so that no finished work is lost.

A task reads its own input, leaves one file in the checkpoint folder, and seals it with a checksum.
The seal is the only record that the task is done, so resuming is skipping, and a task that is run
twice does no harm. That is why the same tasks serve one machine and a cluster.
"""
