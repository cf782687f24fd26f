"""The report's pictures, as SVG. Margins are fixed, because automatic layout draws everything twice."""

import base64
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dpdgen.arrays import Complex
from dpdgen.models.predistorter import Predistorter
from dpdgen.models.record import Record, SweepPoint
from dpdgen.report.constellation import constellations
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import channel_spectrum, least_squares_gain, power

_WANTED, _WITHOUT, _BACKED_OFF, _WITH = "#8a94a0", "#d1603d", "#7a4a2b", "#1b6ca8"
_MOST_POINTS = 4000  # in a scatter plot; more only darken it, and slow the report
STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#8a94a0",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#e6e9ed",
    "legend.edgecolor": "none",
    "svg.fonttype": "none",
    "svg.hashsalt": "dpdgen",
    "text.parse_math": False,
}
_Corner = Literal["upper left", "upper right", "lower right"]


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    source: str  # a data URL


@dataclass(frozen=True, eq=False)
class _Trace:
    label: str
    colour: str
    source: Complex
    signal: Complex  # over its least-squares gain, so on the scale of `source`


def _traces(source: Complex, label: str, colour: str, signal: Complex | None) -> list[_Trace]:
    """One trace, or none if the signal is absent or does not follow its source."""
    if signal is None or not np.vdot(source, signal):
        return []
    return [_Trace(label, colour, source, signal / least_squares_gain(source, signal))]


def _axes(x_label: str, y_label: str) -> Axes:
    return Figure(figsize=(5.2, 3.4)).add_axes((0.135, 0.135, 0.84, 0.84), xlabel=x_label, ylabel=y_label)


def _plot(axes: Axes, title: str, caption: str, legend: _Corner | None = None) -> Plot:
    if legend:
        axes.legend(loc=legend, markerscale=1 if axes.lines[0].get_markersize() > 3 else 3)
    text = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(text, format="svg", dpi=144, metadata={"Date": None, "Creator": None, "Type": None})
    return Plot(title, caption, "data:image/svg+xml;base64," + base64.b64encode(text.getvalue()).decode())


def _dots(axes: Axes, x: object, y: object, trace: _Trace, size: float = 2) -> None:
    axes.plot(x, y, ".", ms=size, mew=0, alpha=0.6, color=trace.colour, label=trace.label, rasterized=True)  # type: ignore[arg-type]


def _transfer_curves(traces: list[_Trace]) -> Iterator[Plot]:
    peak = max(np.abs(trace.source).max() for trace in traces)
    amplitude, phase = (
        _axes("input amplitude / peak", y) for y in ("output amplitude / gain", "phase shift (degrees)")
    )
    for trace in traces:
        x = trace.source
        # Evenly in time, and all of the rare peaks, where the amplifier bends.
        shown = np.union1d(np.arange(0, len(x), len(x) // _MOST_POINTS + 1), np.argsort(np.abs(x))[-200:])
        drive = np.abs(x[shown]) / peak
        _dots(amplitude, drive, np.abs(trace.signal[shown]) / peak, trace)
        turned = np.angle(trace.signal[shown] * x[shown].conj(), deg=True)
        _dots(phase, drive[drive > 0.08], turned[drive > 0.08], trace)
    yield _plot(amplitude, "AM/AM", "Each output is divided by its own least-squares gain.", "upper left")
    yield _plot(phase, "AM/PM", "Inputs below 8% of the peak are left out.", "lower right")


def frame_spectra(axes: Axes, channel: Channel) -> None:
    """Shade the channel and its neighbours, in MHz, and leave room above 0 dB for a legend."""
    (low, high), width = np.divide(channel.edges_hz, 1e6), channel.carrier_hz / 1e6
    axes.axvspan(low, high, color=_WITH, alpha=0.08, lw=0)
    for edge in (low - width, high):
        axes.axvspan(edge, edge + width, color="#e0a100", alpha=0.12, lw=0)
    nyquist, reach = channel.sample_rate_hz / 2e6, 2 * (high - low)
    axes.set(xlim=(max(low - reach, -nyquist), min(high + reach, nyquist)), ylim=(-90, 22))
    axes.set_yticks(range(-80, 1, 20))


def _spectra(model: Predistorter, traces: list[_Trace]) -> Plot:
    channel, axes = model.channel, _axes("frequency offset (MHz)", "density (dB below the peak)")
    wanted = model.excerpt.shown
    traces = [*_traces(wanted, "wanted signal", _WANTED, wanted), *traces]
    traces += _traces(wanted, "simulated, no DPD, equal power", _BACKED_OFF, model.excerpt.before)
    spectra = [channel_spectrum(trace.signal / np.sqrt(power(trace.source)), channel) for trace in traces]
    for trace, spectrum in zip(traces, spectra, strict=True):
        level = spectrum.density_db - spectra[0].density_db.max()
        axes.plot(spectrum.frequency_hz / 1e6, level, lw=0.8, ms=4, color=trace.colour, label=trace.label)
    frame_spectra(axes, channel)
    axes.legend(loc="upper center", ncols=2, fontsize=8, columnspacing=1)
    caption = "The channel is shaded blue, and the adjacent channels amber."
    if model.record.prediction and (worst_db := model.record.prediction.range().worst.aclr_db) is not None:
        caption += f" With DPD, the true amplifier may leak up to {worst_db:.0f} dBc."
    return _plot(axes, "Spectra", caption)


def _constellation(model: Predistorter, traces: list[_Trace]) -> Iterator[Plot]:
    found = [(t, points) for t in traces for points in constellations(t.source, [t.signal], model.channel)]
    if found:
        axes = _axes("I", "Q")
        for trace, points in found:
            _dots(axes, points.real, points.imag, trace, 3)
        axes.set(xlim=(-1.4, 2.88), ylim=(-1.4, 1.4), xticks=(-1, 0, 1), yticks=(-1, 0, 1))
        axes.legend(loc="upper right", markerscale=2, handletextpad=0, fontsize=7)
        yield _plot(axes, "Constellation", "After a matched filter and one complex gain, with no equaliser.")


def _sweep_axes(points: Sequence[SweepPoint], places: Sequence[float], x_label: str, figure: str, line: str) -> Axes:
    """The worse ends as points, and the range with the predistorter as a bar. A missing figure leaves a gap."""
    axes = _axes(x_label, {"aclr_db": "ACLR (dBc)", "evm_db": "EVM (dB)"}[figure])
    ends = [(point.before.worst, point.after.worst, point.after.best) for point in points]
    without, worst, best = np.array([[getattr(end, figure) for end in own] for own in ends], float).T
    axes.plot(places, without, "s", ls=line, ms=5, lw=1, color=_WITHOUT, label="no DPD")
    axes.plot(places, worst, "o", ls=line, ms=5, lw=1, color=_WITH, label="with DPD")
    axes.vlines(places, best, worst, _WITH, lw=7, alpha=0.25, label="its range")
    axes.margins(x=0.08, y=0.2)
    axes.legend(loc="upper left", ncols=3, columnspacing=1)
    return axes


def _sweeps(record: Record) -> Iterator[Plot]:
    for name, figure in (("ACLR", "aclr_db"), ("EVM", "evm_db")):
        if points := [point for point in record.by_drive if point.after.of(figure)]:
            drives = [point.drive_db for point in points]
            axes = _sweep_axes(points, drives, "drive (dB from the rated level)", figure, "-")
            caption = "Simulated on the part of the wanted signal around its highest peak, at equal output power."
            yield _plot(axes, f"{name} against drive", caption)
    for name, figure in (("ACLR", "aclr_db"), ("EVM", "evm_db")):
        if points := [point for point in record.by_traffic if point.after.of(figure)]:
            axes = _sweep_axes(points, range(len(points)), "", figure, "none")
            axes.set_xticks(range(len(points)), [point.traffic for point in points])
            axes.set_xlim(-0.5, len(points) - 0.5)
            caption = "Simulated at the wanted signal's power, for the worst carrier and at that carrier's width."
            yield _plot(axes, f"{name} for partial traffic", caption)


def _cost_curve(model: Predistorter) -> Plot:
    record, axes = model.record, _axes("FLOPs a sample", "validation NMSE (dB)")
    colours = iter(("#d1603d", "#3a8f5c", "#8458a8", "#b08900") * len(record.baselines))
    for name, curve in ((model.kind, record.curve), *record.baselines.items()):
        points = sorted((point.flops, point.nmse_db) for point in curve)
        colour = _WITH if curve is record.curve else next(colours)
        axes.plot(*zip(*points, strict=True), ".-", ms=4, lw=1, color=colour, label=name.upper())
    axes.axvline(model.cost.flops, color="black", lw=0.8, ls=":")
    if record.curve:
        chosen = min(record.curve, key=lambda point: abs(point.flops - model.cost.flops))
        axes.plot(chosen.flops, chosen.nmse_db, "o", ms=9, mfc="none", color="black", label="chosen")
    axes.set_xlim(left=0)
    caption = "Post-inverse fit of the models that training passed through."
    return _plot(axes, "Accuracy against cost", caption, "upper right")


def _feature_map(model: Predistorter) -> Plot:
    axes = _axes("delay (samples; negative looks ahead)", "order")
    envelopes, taps = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
    for feature in model.network.features:
        order = sum(factor.power for factor in feature if factor.kind not in ("phase_re", "phase_im"))
        for factor in feature:
            (envelopes if factor.kind in ("env", "slow") else taps)[factor.delay, order] += 1
    bases = Counter((head.delay, 1 + head.power) for head in model.network.heads if head.basis in ("tap", "image"))
    kinds = (("envelope", envelopes, _WITH, "o", 0.0), ("I/Q tap", taps, _WITHOUT, "s", 0.14))
    for label, counts, colour, marker, lift in (*kinds, ("basis function", bases, "#3a8f5c", "^", -0.14)):
        if counts:
            delays, orders = np.array(list(counts)).T
            sizes = 16 * np.sqrt(list(counts.values()))
            axes.scatter(delays, orders + lift, sizes, colour, marker=marker, label=label, lw=0)
    top = max((order for _, order in (*envelopes, *taps, *bases)), default=1)
    axes.set(yticks=range(top + 1), ylim=(-0.2, top * 1.15 + 0.6))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper right", ncols=3, handletextpad=0, columnspacing=0.8)
    caption = "The factors of each feature, at its total order, and the basis functions that gains multiply."
    return _plot(axes, "Selected features", caption)


def plots(model: Predistorter) -> list[Plot]:
    excerpt, record = model.excerpt, model.record
    traces = _traces(excerpt.pa_in, "captured, no DPD", _WITHOUT, excerpt.pa_out)
    traces += _traces(excerpt.shown, "simulated, with DPD", _WITH, excerpt.after)
    with matplotlib.rc_context(STYLE):
        found = []
        if traces:
            found += [*_transfer_curves(traces), *_sweeps(record), _spectra(model, traces)]
            found += _constellation(model, traces)
        if record.curve or record.baselines:
            found.append(_cost_curve(model))
        return [*found, _feature_map(model)]
