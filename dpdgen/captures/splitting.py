"""Training, validation and test splits."""

from itertools import pairwise

import numpy as np

from dpdgen.arrays import Integers
from dpdgen.captures.capture import Split

_MOST_ROUNDS = 12  # of three blocks, one for each split
_SHORTEST_BLOCK = 1000  # samples; training ignores about a fifth of these at the block's ends
_BEFORE_PEAK = 256  # and a quarter as many after; training ignores up to 200 samples after a seam, and 20 before it
_ALIKE = 0.9  # levels within about 1 dB drive an amplifier in the same way


def joined(parts: list[Split]) -> Split:
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *map(len, parts[:-1])]).tolist()
    seams = [start + seam for start, part in zip(starts, parts, strict=True) for seam in (0, *part.seams)]
    pa_in, pa_out = np.concatenate([p.pa_in for p in parts]), np.concatenate([p.pa_out for p in parts])
    ambiguous = None
    if any(part.ambiguous is not None for part in parts):
        ambiguous = np.concatenate([0 * p.pa_out if p.ambiguous is None else p.ambiguous for p in parts])
    return Split(pa_in, pa_out, tuple(seams[1:]), ambiguous, sum((part.origins for part in parts), ()))


def three_splits(whole: Split) -> tuple[list[Split], bool]:
    """Three splits with equal shares of the signal, and whether a change of power called for short blocks."""
    level, rows = np.abs(whole.pa_in), np.flatnonzero(whole.active)
    thirds = [level[third[:: len(rows) // 300_000 + 1]] for third in np.array_split(rows, 3)]
    levels = np.array([[np.sqrt(np.mean(third**2)), np.quantile(third, 0.99)] for third in thirds])
    changes = bool(np.any(levels.min(axis=0) < (_ALIKE - 4 / np.sqrt(len(rows))) * levels.max(axis=0)))
    rounds = int(np.clip(len(rows) // (3 * _SHORTEST_BLOCK), 1, _MOST_ROUNDS)) if changes else 1

    cuts = [0, *(int(rows[len(rows) * k // (3 * rounds)]) for k in range(1, 3 * rounds)), len(whole)]
    before = min(_BEFORE_PEAK, len(rows) // 4)  # so that a peak's surroundings never take a whole block
    inner = level * whole.usable(before, before // 4)
    owners = np.repeat(_owners(np.maximum.reduceat(inner, cuts[:-1]).reshape(rounds, 3).argmax(axis=1)), np.diff(cuts))
    for peak in (level.argmax(), inner.argmax()):  # they differ where the highest lies at the capture's edge
        owners[max(peak - before, 0) : peak + before // 4] = 0
    runs = list(pairwise([0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(whole)]))
    return [joined([whole.part(*run) for run in runs if owners[run[0]] == k]) for k in range(3)], rounds > 1


def _owners(loudest: Integers) -> Integers:
    """Of each three blocks, training (0) takes the loudest. Validation (1) and test (2) take turns to go first."""
    orders = [np.insert([2, 1] if index % 2 else [1, 2], place, 0) for index, place in enumerate(loudest)]
    return np.concatenate(orders).astype(np.int8)
