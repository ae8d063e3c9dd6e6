"""An arm's measured signals, checked against each other: for logs, streams and `fit` alike.

It needs NumPy alone, so reading a log never waits for Numba.
"""
