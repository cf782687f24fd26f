"""From recordings to a `Capture`, and what the checks found in it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import signal

from dpdgen.captures import checks, receiver, splitting
from dpdgen.captures.alignment import Aligned, ReferenceCapture, align, is_same_rate, shows_memory
from dpdgen.captures.amplifier_fit import AmplifierFit, signal_rows
from dpdgen.captures.capture import TAKEN_OUT, Capture, Split, digest_of
from dpdgen.captures.checks import Finding
from dpdgen.captures.combining import are_predistorted, gain_matched
from dpdgen.captures.figures import Figures, measure
from dpdgen.captures.limits import MAX_SAMPLES, MIN_SAMPLES
from dpdgen.captures.matching import period
from dpdgen.captures.occupancy import channel_band, occupied_band
from dpdgen.captures.reading import Recording
from dpdgen.captures.receiver import Impairments
from dpdgen.errors import InputError
from dpdgen.progress import step
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import Spectrum, least_squares_gain

Pair = tuple[Recording, Recording]
"""The amplifier's input and output, each with its sample rate."""

_SANE_LEVELS = (1e-15, 1e15)  # so that high powers of a sample neither overflow nor vanish
_STRONG = 0.9  # of the highest peak; a fit of such a capture still holds for the others
_TONE_SAMPLES = 12_000  # a third of these, less what training ignores at seams, is still over 3,000
_THROUGH_DISTORTION_DB = -35  # a generator distorts less, and an amplifier that is worth predistorting more
_THROUGH_RIPPLE_DB = 12  # undoing more would raise the noise by as much


@dataclass(frozen=True, eq=False)
class CheckedCapture:
    """`samples` counts the input samples that were found in the output.

    `receiver` has the impairments that are or may be the receiver's, and `transmitter` those that surely are not.
    Both are of the first capture.
    """

    capture: Capture
    samples: int
    figures: Figures
    findings: tuple[Finding, ...]
    receiver: Impairments
    transmitter: Impairments

    def accepted(self) -> Capture:
        problems = [finding.message for finding in self.findings if finding.is_fatal]
        if problems:
            raise InputError(" ".join(problems))
        return self.capture


def condition(
    pairs: list[Pair],
    source: str,
    *,
    through: Recording | None = None,
    aligning: bool = True,
    are_splits: bool = False,
    carriers: int = 1,
    shows_modulator: bool = False,
) -> CheckedCapture:
    """Each pair gives a third to every split, unless the pairs `are_splits` already.

    Plain captures go before predistorted ones, and alone give the channel and the figures.
    `shows_modulator` speaks for pairs that were aligned before.
    """
    rate = _validated_rate(pairs, aligning)
    recordings = [recording for pair in pairs for recording in pair] + ([through] if through else [])
    labels = ["Training", "Validation", "Test"] if are_splits else [f"Capture {k + 1}" for k in range(len(pairs))]
    order, plain = (list(range(len(pairs))), len(pairs)) if are_splits else _plain_first(pairs)
    pairs, labels = [pairs[k] for k in order], [labels[k] for k in order]
    findings = [finding for _, y in pairs for finding in checks.clipping(y.samples)][:1]
    fatal = [finding for x, _ in pairs for finding in checks.drive(x.samples, x.name)]
    pieces: list[Aligned] = []
    if aligning and not fatal:
        with step("Aligning the capture"):
            pieces, fatal = _aligned(pairs, rate, are_splits)
        shows_modulator = all(piece.shows_modulator for piece in pieces) and not fatal
    pieces = pieces or [_as_read(pair) for pair in pairs]

    steady, mismatches = [Impairments()], []
    if not fatal:
        steady = [_sort_impairments(piece, shows_modulator, aligning) for piece in pieces]
        fatal = [f for (_, y), s in zip(pairs, steady, strict=True) for f in checks.mirrored(s, y.name)]
    if aligning and not fatal:
        mismatches = _combine(pieces, pairs, are_splits)
        if through:
            _equalise(pieces, (pairs[0][0], through), rate)
    first = pieces[0]
    corrections = list(first.corrections)
    if any(piece.corrections != corrections for piece in pieces):
        corrections = [f"{label}: {note}" for label, p in zip(labels, pieces, strict=True) for note in p.corrections]
    corrections[:0] = dict.fromkeys(note for recording in recordings for note in recording.notes)
    if plain < len(pairs):
        corrections.append(f"Taken while predistorting: {', '.join(labels[plain:])}. {labels[0]} counts as the first.")
    wholes = [piece.whole for piece in pieces]
    if any(whole.ambiguous is not None for whole in wholes):
        corrections.append(TAKEN_OUT)

    with step("Checking the capture"):
        figures = measure(splitting.joined(wholes[:plain]), rate)
        if plain < len(pairs) and not fatal:
            mismatches += checks.behind_predistorter(measure(splitting.joined(wholes[plain:]), rate), aligning)
    has_memory = any(piece.shows_memory for piece in pieces)
    if aligning and not has_memory:
        wholes = [_repeated(whole) for whole in wholes]
    splits = wholes
    if not are_splits:
        thirds, changes = zip(*map(splitting.three_splits, wholes), strict=True)
        splits = [splitting.joined(list(parts)) for parts in zip(*thirds, strict=True)]
        if any(changes):
            corrections.append("The power changes during the capture; the three splits take short blocks in turn.")

    channel = _channel(pairs[0], rate, carriers, figures.input_spectrum, corrections)
    if fatal:
        findings = fatal[:1]
    else:
        seen = {finding.kind for finding in findings}
        findings += [f for f in checks.findings(figures, channel, aligning) + mismatches if f.kind not in seen]
        findings += _blind_spot(splits) + [checks.NO_MEMORY] * (not has_memory)
    train, validation, test = splits
    capture = Capture(
        train,
        validation,
        test,
        channel,
        least_squares_gain(train.pa_in, train.pa_out),
        source,
        first.delay_samples,
        first.frequency_offset_hz,
        tuple(corrections),
        tuple(finding.message for finding in findings),
        first=wholes[0],
        shows_memory=has_memory,
        shows_modulator=shows_modulator,
        holds_ambiguous=not aligning,
        is_equalised=through is not None,
        read_digest=digest_of(recording.samples for recording in recordings),
    )
    impairments = (first.impairments, steady[0]) if shows_modulator else (first.impairments + steady[0], Impairments())
    return CheckedCapture(capture, sum(piece.samples for piece in pieces), figures, tuple(findings), *impairments)


def _validated_rate(pairs: list[Pair], aligning: bool) -> float:
    rate = pairs[0][0].sample_rate_hz
    assert rate is not None
    for x, y in pairs:
        for recording in (x, y):
            name, length = recording.name, len(recording.samples)
            if length < MIN_SAMPLES:
                raise InputError(f"{name} has too few samples: {length}. Capture at least {MIN_SAMPLES:,}.")
            peak = max(np.abs(recording.samples.real).max(), np.abs(recording.samples.imag).max())
            if peak == 0:
                raise InputError(f"{name} is all zero. Check that RF was on, and that this is the right signal.")
            if not _SANE_LEVELS[0] < peak < _SANE_LEVELS[1]:
                raise InputError(f"{name} peaks at {peak:.3g}, which is no signal. Check its type and byte order.")
        if x.is_real:
            raise InputError(f"{x.name} is real, but the amplifier's input needs both I and Q.")
        if y.is_real and not aligning:
            raise InputError(f"{y.name} is real. Add its Q part, or leave out `align=False` if it lies at an IF.")
        if not is_same_rate(x.sample_rate_hz or rate, rate):
            raise InputError(f"{x.name} has another sample rate than the first input. One model has one rate.")
        if not aligning and (len(x.samples) != len(y.samples) or not is_same_rate(y.sample_rate_hz or rate, rate)):
            raise InputError(f"{x.name} and {y.name} differ in length or sample rate. Leave out `align=False`.")
    if sum(len(x.samples) for x, _ in pairs) > MAX_SAMPLES:
        raise InputError(f"Together the captures pass the limit of {MAX_SAMPLES:,} samples. Use fewer.")
    return rate


def _plain_first(pairs: list[Pair]) -> tuple[list[int], int]:
    """The order in which to take the captures, and how many of them are plain."""
    is_later = are_predistorted([(x.samples, y.samples) for x, y in pairs])
    plain = [k for k, later in enumerate(is_later) if not later]
    if any(is_later):  # at low drive a predistorter hardly shows, so the first must be a strong one
        plain.insert(0, plain.pop(_reference_index([pairs[k] for k in plain], False)))
    return plain + [k for k, later in enumerate(is_later) if later], len(plain)


def _as_read(pair: Pair) -> Aligned:
    """Lengths differ only where alignment failed. The whole input then stays, since a part of it may be silent."""
    x, y = (recording.samples for recording in pair)
    return Aligned(Split(x, y if len(y) == len(x) else np.resize(y, len(x))), min(len(x), len(y)), shows_memory(x))


def _align(pair: Pair, rate: float, reference: ReferenceCapture | None = None) -> Aligned | None:
    x, y = pair
    output = signal.hilbert(y.samples.real - y.samples.real.mean()) if y.is_real else y.samples
    piece = align(x.samples, output, rate, y.sample_rate_hz or rate, reference)
    if piece and y.is_real:
        piece.corrections.insert(0, "The output is real; took its positive frequencies.")
    return piece


def _reference_index(pairs: list[Pair], are_splits: bool) -> int:
    """The training split, or else the first strong capture, sets the timing, phase and scale of the others."""
    peaks = np.array([np.abs(x.samples).max() for x, _ in pairs])
    return 0 if are_splits else int(np.argmax(peaks >= _STRONG * peaks.max()))


def _aligned(pairs: list[Pair], rate: float, are_splits: bool) -> tuple[list[Aligned], list[Finding]]:
    reference_index, pieces, reference = _reference_index(pairs, are_splits), {}, None
    for index in sorted(range(len(pairs)), key=lambda index: index != reference_index):
        piece = _align(pairs[index], rate, reference)
        if piece is None:
            return [], [checks.unrelated(pairs[index][1].name, pairs[index][1].is_real)]
        if index == reference_index and len(pairs) > 1 and piece.shows_memory:
            whole = piece.whole
            reference = ReferenceCapture(
                AmplifierFit.fit(whole.pa_in, whole.pa_out, signal_rows(whole)), piece.delay_samples
            )
        pieces[index] = piece
    return [pieces[index] for index in range(len(pairs))], []


def _sort_impairments(piece: Aligned, shows_modulator: bool, removing: bool) -> Impairments:
    """Finds the DC and image that alignment left. They are the transmitter's, or else ambiguous."""
    found, impairments = receiver.static_impairments(piece.whole)
    if piece.impairments != Impairments():
        piece.corrections.append(f"Removed {piece.impairments} of the receiver's.")
    if found is not None and shows_modulator:
        piece.corrections.append(f"Kept {impairments}; the frequency offset shows that the transmitter is the cause.")
    elif found is not None:
        piece.corrections.append(f"Found {impairments} in the output.")
        pa_out = piece.whole.pa_out
        piece.whole = replace(piece.whole, pa_out=pa_out - found if removing else pa_out, ambiguous=found)
    return impairments


def _combine(pieces: list[Aligned], pairs: list[Pair], are_splits: bool) -> list[Finding]:
    reference, findings = pieces[_reference_index(pairs, are_splits)], []
    for piece, (_, y) in zip(pieces, pairs, strict=True):
        if piece is not reference:
            piece.whole, notes, found = gain_matched(reference.whole, piece.whole, y.name)
            piece.corrections += notes
            findings += found
    return findings


def _equalise(pieces: list[Aligned], through: Pair, rate: float) -> None:
    name = through[1].name
    bypassed = _align(through, _validated_rate([through], True))
    if bypassed is None:
        raise InputError(checks.unrelated(name, through[1].is_real).message)
    _sort_impairments(bypassed, False, True)
    figures = measure(bypassed.whole, rate)
    taps, ripple_db = receiver.equaliser(bypassed.whole)
    if figures.nonlinear_db > _THROUGH_DISTORTION_DB or figures.unexplained_db > -20 or ripple_db > _THROUGH_RIPPLE_DB:
        raise InputError(
            f"{name} is no clean through recording: it has distortion at {figures.nonlinear_db:.0f} dB, noise at "
            f"{figures.unexplained_db:.0f} dB and {ripple_db:.1f} dB of ripple. Record the first input again, with "
            "the amplifier bypassed and the signal inside the receiver's band."
        )
    for piece in pieces:
        piece.whole = piece.whole.through(partial(receiver.equalised, taps=taps))
        piece.corrections.append(f"Removed the receiver's response, with {ripple_db:.2f} dB of ripple, as in {name}.")


def _repeated(whole: Split) -> Split:
    """Tones say all they have to say in few samples, but training needs some thousands."""
    if len(whole) >= _TONE_SAMPLES:
        return whole
    size = period(whole.pa_in)
    once = whole.part(0, len(whole) // size * size)
    repeats = splitting.joined([once] * (_TONE_SAMPLES // len(once) + 1))
    return replace(repeats, seams=()) if size < len(whole) else repeats


def _channel(pair: Pair, rate: float, carriers: int, measured: Spectrum, corrections: list[str]) -> Channel:
    x, y = pair
    bandwidth, band = x.bandwidth_hz or y.bandwidth_hz, occupied_band(measured)
    if bandwidth is None:
        bandwidth = min(float(f"{channel_band(measured).width:.3g}"), rate)
        corrections.append(f"Measured a bandwidth of {bandwidth / 1e6:g} MHz; `bandwidth` sets another.")
    is_centred = abs(band.centre) < 0.03 * band.width or max(-band.low, band.high) <= bandwidth / 2
    if not is_centred:
        corrections.append(f"The carrier is {band.centre / 1e6:.4g} MHz off centre; it stays there.")
    span = min(y.span_hz or np.inf, y.sample_rate_hz or rate)
    is_narrow = span < rate and not is_same_rate(span, rate)
    return Channel(rate, bandwidth, carriers, 0.0 if is_centred else band.centre, span if is_narrow else None)


def _blind_spot(splits: list[Split]) -> list[Finding]:
    trained, *others = (float(np.abs(split.pa_in).max()) for split in splits)
    if trained > 0.75 * max(others):
        return []
    message = (
        f"The training split reaches only {trained / max(others):.0%} of the capture's largest amplitude, and "
        "the predistorter will not go beyond that. Put the strongest signal in the training split."
    )
    return [Finding("blind-spot", False, message)]
