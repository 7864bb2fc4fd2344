"""The least that any Numba program pays to start."""

import numba


@numba.njit(cache=True)
def successor(number):
    return number + 1


successor(1)
