"""A progress bar on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"


@contextmanager
def showing_progress(title: str, done: float, is_on: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the fraction done, which starts at `done`."""
    if not is_on:
        yield lambda fraction: None
    elif sys.stderr.isatty():
        with tqdm(desc=title, total=1, initial=done, bar_format=_BAR, leave=False) as bar:
            yield lambda fraction: bar.update(min(fraction, 1) - bar.n)
    else:
        yield _LogLines(title, done)


class _LogLines:
    def __init__(self, title: str, done: float) -> None:
        self._title, self._done_at_start = title, done
        self._start = self._last_line = time.monotonic()

    def __call__(self, fraction: float) -> None:
        now = time.monotonic()
        if now - self._last_line < _SECONDS_BETWEEN_LINES or fraction <= self._done_at_start:
            return
        self._last_line, gone = now, now - self._start
        left = gone * max(1 - fraction, 0) / (fraction - self._done_at_start)
        times = f"{tqdm.format_interval(gone)} gone, {tqdm.format_interval(left)} left"
        print(f"{self._title}: {fraction:.0%}, {times}", file=sys.stderr, flush=True)
