"""Promise 8 for Ctrl-C. Each call here would take hours, so one that is deaf fails as a hang."""

import signal
import sys
import threading

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from process.running import on_each_layer, run
from process.work import search_and_check, thread_number, threads_at_work

import numbaknn as nk


def long_calls():
    """Functions of a size. Rows, and cells of `out`, overlap so as to take little memory."""
    values = np.random.default_rng(0).normal(size=4_000_000).astype(np.float32)
    wide, narrow = sliding_window_view(values, 1000), sliding_window_view(values, 12)
    endless = np.broadcast_to(values[:1000], (10**12, 1000))

    def matrix(size):
        out = as_strided(np.empty(2 * size, np.float32), (size, size), (4, 4))
        nk.compute_distances(wide[:size], wide[1 : size + 1], out=out)

    return {
        "knn": lambda size: nk.knn(wide[:size], wide[:size], 1),
        "one query": lambda size: nk.knn(values[:1000], endless[: size**2 // 10], 1),
        "graph": lambda size: nk.knn_graph(wide[:size], 1, "manhattan"),
        "radius": lambda size: nk.radius_neighbors(wide[:size], wide[:size], 1.0),
        "a user's metric": lambda size: nk.knn(narrow[:size], narrow[:size], 1, thread_number),
        "matrix": matrix,
    }


@on_each_layer
def test_ctrl_c_ends_a_long_call_and_later_calls_work():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    for call in long_calls().values():
        call(300)
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            call(3_000_000)
        search_and_check()
    assert threads_at_work() == 2


def interrupt_inside_llvm():
    def interrupt_a_callback(frame, event, _):
        if event == "call" and frame.f_code.co_name.startswith("_raw_object_cache"):
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    distance = nk.distance
    sys.setprofile(interrupt_a_callback)
    with pytest.raises(KeyboardInterrupt):
        distance([0, 0], [3, 4])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert distance([0, 0], [3, 4]) == 5


def test_ctrl_c_is_not_lost_while_a_kernel_is_compiled_or_loaded():
    run(interrupt_inside_llvm)
