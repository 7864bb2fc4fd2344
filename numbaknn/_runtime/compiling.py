"""The conditions in which kernels are compiled: no Ctrl-C or `fork` in the middle, and so on."""

import contextlib
import gc
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

import numba

from numbaknn._runtime.compat import global_compiler_lock

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # At Python's default, collecting takes 6% of the time.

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


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Surround the compiling or loading of a kernel.

    Kernels have no meaning as plain Python, so NUMBA_DISABLE_JIT does not apply to them.
    """
    with global_compiler_lock, interrupts_held():
        is_disabled, thresholds = numba.config.DISABLE_JIT, gc.get_threshold()
        numba.config.DISABLE_JIT = 0
        gc.set_threshold(thresholds[0] and _OBJECTS_BETWEEN_COLLECTIONS)
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = is_disabled
            gc.set_threshold(*thresholds)
