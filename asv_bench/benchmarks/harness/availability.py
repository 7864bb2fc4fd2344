"""Skipping a benchmark whose data set, library or numbaknn feature is absent."""

import pkgutil


class Unavailable(NotImplementedError):
    """A benchmark cannot run here. asv skips one whose setup raises NotImplementedError."""


def require(name):
    """Return the module or attribute with this dotted name, or skip the benchmark."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise Unavailable(f"needs {name}") from error
