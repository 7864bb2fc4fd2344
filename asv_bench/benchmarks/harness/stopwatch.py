"""Timing several contestants on a noisy machine."""

import math
import time
from typing import NamedTuple

ROUNDS = 3
PAUSE = 0.1  # idle BLAS and OpenMP threads spin for about this long
SHORTEST_TURN = 0.04  # a quicker call is repeated within its turn
TOO_SLOW_TO_REPEAT = 2.0
FAR_BEHIND = 1.5


class Elapsed(NamedTuple):
    """Returned by a call that times itself."""

    seconds: float


def _turn(call):
    time.sleep(PAUSE)
    best = math.inf
    turn_ends = time.perf_counter() + SHORTEST_TURN
    while best == math.inf or time.perf_counter() < turn_ends:
        start = time.perf_counter()
        answer = call()
        seconds = time.perf_counter() - start
        best = min(best, answer.seconds if isinstance(answer, Elapsed) else seconds)
        del answer  # freed off the clock, and before the next one is allocated
    return best


def best_of(call):
    return race(call, {})[0]


def race(ours, rivals):
    """Our best time, and each rival's by name, over interleaved rounds."""
    our_best = _turn(ours)
    best = {name: _turn(call) for name, call in rivals.items()}
    for _ in range(ROUNDS - 1):
        if our_best < TOO_SLOW_TO_REPEAT:
            our_best = min(our_best, _turn(ours))
        cutoff = min(TOO_SLOW_TO_REPEAT, FAR_BEHIND * min(best.values(), default=0))
        for name, call in rivals.items():
            if best[name] < cutoff:
                best[name] = min(best[name], _turn(call))
    return our_best, best
