"""The one interface to an amplifier: simulated, fitted, a user's function, or the bench."""

from collections.abc import Callable

from dpdgen.arrays import Complex

type Amplifier = Callable[[Complex], Complex]
"""Turns a PA input into the PA output of the same length, aligned with it in time, in capture units."""
