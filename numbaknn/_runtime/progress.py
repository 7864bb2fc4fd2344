"""The progress bar. Compiled callers have none, so there it is always None."""

from typing import Any

from numbaknn._runtime.jit import twin

Bar = Any  # A tqdm bar, or None.


def open_bar(progress: bool) -> Bar:
    """A bar that counts pairs of rows, if one is wanted."""
    if not progress:
        return None
    from tqdm.auto import tqdm

    return tqdm(total=0, unit=" pairs", unit_scale=True)


def expect(bar: Bar, pairs: int) -> None:
    """Add to the work that the bar waits for, or take some away."""
    if bar is not None:
        bar.total += pairs


def advance(bar: Bar, pairs: int) -> None:
    if bar is not None:
        bar.update(pairs)


def close_bar(bar: Bar) -> None:
    if bar is not None:
        bar.total = bar.n
        bar.close()


twin(open_bar)(lambda progress: lambda progress: None)
twin(expect)(lambda bar, pairs: lambda bar, pairs: None)
twin(advance)(lambda bar, pairs: lambda bar, pairs: None)
twin(close_bar)(lambda bar: lambda bar: None)
