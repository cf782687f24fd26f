"""Running a flow or a graph in blocks, which keeps its signals in cache, and memory independent of the length."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dpdgen.features.slow import SPAN, Shifts, settled

_BLOCK = 8192  # samples; the signals of a typical model then stay in cache
_WARM_UP = 8192  # samples; no model file may hold longer delays

type Values = NDArray[Any]


class Past:
    """The last values of one signal, between two blocks. They are zeros before the stream's start."""

    def __init__(self, values: Values | None = None) -> None:
        self._values = values

    def last(self, samples: int, like: Values) -> Values:
        return np.zeros(samples, like.dtype) if self._values is None else self._values.astype(like.dtype, copy=False)

    def delay(self, block: Values, samples: int) -> Values:
        """Takes in the next block, and returns it `samples` late."""
        joined = np.concatenate([self.last(samples, block), block])
        self._values = joined[len(block) :].copy()
        return joined[: len(block)]


type State = defaultdict[int, Past]
"""The past of each step or node, by its index."""


@dataclass(frozen=True)
class Streamer:
    """`trace` gives every signal of one block. `followers` has each follower's argument and shifts, by its index."""

    trace: Callable[[Values, State], Sequence[Values]]
    outputs: tuple[int, int]
    followers: Mapping[int, tuple[int, Shifts]]
    dtype: DTypeLike

    def run(self, samples: Values, loop: bool) -> Values:
        """The [N, 2] outputs, from zero history, or for one period of a `loop` that has been playing for ever."""
        state: State = defaultdict(Past)
        if loop and len(samples):
            before = samples.take(np.arange(-2 * _WARM_UP, 0) % len(samples), axis=0)
            self._signals(before[:_WARM_UP], state, (), self.dtype)
            if self.followers:  # they may take millions of periods to settle, so that is solved for
                period, arguments = np.roll(samples, _WARM_UP, axis=0), [arg for arg, _ in self.followers.values()]
                targets = self._signals(period, deepcopy(state), arguments, float)
                for (index, (_, shifts)), target in zip(self.followers.items(), targets.T, strict=True):
                    state[index] = Past(settled(np.tile(target, -(-SPAN // len(target))), shifts))
            self._signals(before[_WARM_UP:], state, (), self.dtype)
        return self._signals(samples, state, self.outputs, self.dtype)

    def _signals(self, samples: Values, state: State, wanted: Sequence[int], dtype: DTypeLike) -> Values:
        result = np.empty((len(samples), len(wanted)), dtype)
        for start in range(0, len(samples), _BLOCK):
            values = self.trace(samples[start : start + _BLOCK], state)
            for column, index in enumerate(wanted):
                result[start : start + _BLOCK, column] = values[index]
        return result
