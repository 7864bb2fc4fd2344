"""Keep Ctrl-C and `fork` out of the middle of a compilation."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

if hasattr(os, "register_at_fork"):
    # A child would wait forever for a lock held by a thread that it does not have.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _HeldInterrupt:
    """A SIGINT handler that saves the signal for the handler that it replaces."""

    def __init__(self, handler: Any) -> None:
        self.handler = handler
        self.received: tuple[Any, ...] = ()

    def __call__(self, *received: Any) -> None:
        self.received = received

    def deliver(self) -> None:
        received, self.received = self.received, ()
        if received:
            self.handler(*received)


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
    """Hold Ctrl-C back until this block ends, or one that is nested in it.

    LLVM calls back into Python, where a KeyboardInterrupt is lost along with the compiled code.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held = handler if isinstance(handler, _HeldInterrupt) else _HeldInterrupt(handler)
    signal.signal(signal.SIGINT, held)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        held.deliver()
