"""Ranking by maximum relevance and minimum redundancy, both as mutual information."""

from typing import Literal

import numpy as np
from scipy.special import entr

from dpdgen.arrays import Integers, Real
from dpdgen.progress import Update

type Form = Literal["quotient", "difference"]

BINS = 16  # 15,000 samples then put some sixty in each cell of a joint histogram


def quantise(rows: Real) -> Integers:
    """Each row's values as the numbers of equally full bins."""
    levels = np.empty(rows.shape, np.int16)
    for level, row in zip(levels, rows, strict=True):
        edges = np.sort(row)[np.arange(1, BINS) * len(row) // BINS]
        level[:] = np.sum(row >= edges[:, None], axis=0, dtype=np.int16)
    return levels


def mutual_information(levels: Integers, other: Integers) -> Real:
    """Between each row of `levels` and `other`, in nats."""
    offset = other.astype(np.intp) * BINS
    counts = np.array([np.bincount(offset + row, minlength=BINS**2) for row in levels])
    joint = counts.reshape(-1, BINS, BINS) / len(other)
    marginals = entr(joint.sum(axis=1)).sum(axis=1) + entr(joint.sum(axis=2)).sum(axis=1)
    return np.asarray(marginals - entr(joint).sum(axis=(1, 2)))


def mrmr_order(columns: Real, target: Real, keep: int, form: Form, update: Update) -> list[int]:
    """The best `keep` rows of `columns`. Relevance is the mean over the rows of `target`."""
    levels = quantise(columns)
    relevance = np.mean([mutual_information(levels, part) for part in quantise(target)], axis=0)
    picks = [int(np.argmax(relevance))]
    shared = np.zeros(len(levels))
    while len(picks) < min(keep, len(levels)):
        shared += mutual_information(levels, levels[picks[-1]])
        redundancy = np.maximum(shared / len(picks), 1e-12)
        score = relevance / redundancy if form == "quotient" else relevance - redundancy
        score[picks] = -np.inf
        picks.append(int(np.argmax(score)))
        update(len(picks) / keep)
    return picks
