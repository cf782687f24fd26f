"""The streams that every back end must get right. Each starts from a reset."""

import numpy as np
from numpy.typing import ArrayLike

from dpdgen.arrays import Integers
from dpdgen.fixed.engine import to_samples
from dpdgen.models.graph import SAMPLE_MAX, SAMPLE_MIN, Graph
from dpdgen.models.predistorter import Predistorter
from dpdgen.verification.stream import WIDEST_BEAT, Stream

_LONGEST_SPECIAL = 2048  # longer runs go to the capture and to random samples
_CORNERS = (SAMPLE_MIN, SAMPLE_MIN + 1, -1, 0, 1, SAMPLE_MAX)


def wanted_samples(model: Predistorter) -> Integers:
    """The loudest part of the model's wanted signal."""
    return to_samples(model.excerpt.shown / model.scale)


def _whole_beats(samples: float) -> int:
    return int(np.ceil(samples / WIDEST_BEAT)) * WIDEST_BEAT


def _as_samples(values: ArrayLike) -> Integers:
    return np.rint(np.asarray(values, np.float64)).clip(SAMPLE_MIN, SAMPLE_MAX).astype(np.int16)


def _replayed(capture: Integers, count: int, rng: np.random.Generator) -> Integers:
    """The capture in bursts of other levels and phases, from overdrive down to silence."""
    burst = min(256, count // 8)
    gains = rng.choice([1.3, 1.05, 1, 0.5, 0.1, 0.003, 0], count // burst + 1)
    turns = np.repeat(gains * np.exp(2j * np.pi * rng.random(len(gains))), burst)[:count]
    signal = np.resize(capture @ [1, 1j], count) * turns
    return _as_samples(np.stack([signal.real, signal.imag], axis=1))


def stimuli(graph: Graph, capture: Integers, samples: int, image: tuple[int, ...] = ()) -> dict[str, Stream]:
    """At least `samples` in all, by name, the same on every call. `capture` is the wanted signal, [N, 2].

    A reloadable graph is also given random and extreme images in mid-stream, and `image` if there is one.
    """
    rng = np.random.default_rng(0)
    short = _whole_beats(min(samples / 20, _LONGEST_SPECIAL))

    def noise(count: int) -> Integers:
        return rng.integers(SAMPLE_MIN, SAMPLE_MAX + 1, (count, 2), np.int16)

    def held(levels: ArrayLike) -> Integers:
        """Changing at every sample, then staying long enough to fill the delay lines with one value."""
        values = rng.choice(np.asarray(levels), (short, 2))
        values[short // 2 :] = np.repeat(values, max(short // 16, 1), axis=0)[: short // 2]
        return _as_samples(values)

    corners = held(_CORNERS)
    corners[-short // 8 :] = SAMPLE_MIN
    wanted = np.resize(capture, (_whole_beats(min(len(capture), samples * 0.3)), 2))
    streams = {
        "wanted signal": Stream(wanted),
        "full-scale corners": Stream(corners),
        "zeros": Stream(np.zeros((short, 2), np.int16)),
        "one LSB": Stream(held((-1, 0, 1))),
        "every magnitude": Stream(noise(2 * short) >> rng.integers(0, 16, (2 * short, 1), np.int16)),
    }
    if graph.parameters:
        low, high = np.array([(parameter.low, parameter.high) for parameter in graph.parameters.values()]).T
        drifted = np.clip(np.rint(rng.normal(1, 0.05, len(low)) * graph.image), low, high)
        images = {
            "drifted": drifted,
            "random": rng.integers(low, high + 1),
            "extreme": np.where(rng.random(len(low)) < 0.5, low, high),
        }
        for name, values in images.items():
            mixed = np.concatenate([np.resize(capture, (short, 2)), noise(short)])
            streams[f"{name} weights"] = Stream(mixed, tuple(map(int, values)), _whole_beats(short / 2))
    if image:
        streams["given weights"] = Stream(np.concatenate([wanted, corners, noise(short)]), image)
        streams["given weights in mid-stream"] = Stream(wanted, image, _whole_beats(len(wanted) / 2 - 7))
    rest = max(_whole_beats((samples - sum(len(stream.samples) for stream in streams.values())) / 2), short)
    if graph.followers:
        rest = max(_whole_beats(rest / 2), short)
        quiet = np.resize(capture, (rest, 2)) // 4  # not silence, which would hide the slow envelopes from the output
        streams["charge and drain"] = Stream(np.concatenate([noise(rest), quiet]))
    streams["bursts at other levels"] = Stream(_replayed(capture, rest, rng))
    streams["random full range"] = Stream(noise(rest))
    return streams
