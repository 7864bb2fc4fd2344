"""The `numbaknn` command: a thin layer over `numbaknn.batch`."""

from numbaknn.cli.commands import main

__all__ = ["main"]
