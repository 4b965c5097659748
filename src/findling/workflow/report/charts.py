"""Curves as SVG. They hold none of the user's words: the page gives the key to their colours."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from findling.metrics.match_table import MatchTable, f1_of
from findling.metrics.miss_rate import REFERENCE_FPPI, MissCurve
from findling.workflow.report.gallery import data_uri

INK, _FAINT, _GRID = "#1c2430", "#667085", "#e6e9ee"
_STEPS = np.linspace(0, 1, 401)
_FALSE_POSITIVES = np.geomspace(0.001, 10, 401)
_DOT_AREA = 30
_MISS_TICKS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0


class Curve(NamedTuple):
    """The matches of one class or method, with its threshold and its colour."""

    match_table: MatchTable
    threshold: float
    colour: str


def colour(rank: int) -> str:
    """The colour of a class or method: ten strong colours, then their pale forms, then grey."""
    return to_hex(colormaps["tab20"](2 * rank % 20 + rank // 10)) if rank < 20 else "#c5cad3"


def precision_against_recall(curves: Sequence[Curve]) -> str:
    """Precision-recall curves, the earlier ones on top. A dot marks each threshold."""
    figure, axes = _chart("recall", "precision")
    for match_table, threshold, shade in curves[::-1]:
        _, precision, recall = match_table.curve()
        envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
        reached = np.append(_STEPS[recall.max(initial=0) > _STEPS], recall[-1:])
        heights = envelope[np.searchsorted(recall, reached)]
        reached, heights = np.append(reached, recall[-1:]), np.append(heights, precision[-1:])
        axes.plot(reached, heights, color=shade, linewidth=2.4 if shade == INK else 1.4)
        if (point := match_table.at(threshold)).precision is not None:
            axes.plot(point.recall, point.precision, "o", color=shade, markeredgecolor="white")
    return _svg(figure)


def f1_against_threshold(match_table: MatchTable, threshold: float) -> str:
    """Precision, recall and F1 at each threshold, with a line at the model's own."""
    figure, axes = _chart("threshold", "")
    scores, precision, recall = match_table.curve()
    last = np.searchsorted(-scores, -_STEPS, side="right") - 1
    steps, rows = _STEPS[last >= 0], last[last >= 0]
    precision, recall = precision[rows], recall[rows]
    axes.axvline(threshold, color=_FAINT, linewidth=1, linestyle=":")
    axes.plot(steps, precision, color=_FAINT, linewidth=1.4, label="precision")
    axes.plot(steps, recall, color=_FAINT, linewidth=1.4, linestyle="--", label="recall")
    axes.plot(steps, f1_of(precision, recall), color=INK, linewidth=2.4, label="F1")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=3, frameon=False)
    return _svg(figure)


def found_against_true(curves: Sequence[Curve]) -> str:
    """The found and the true count of each picture. A dot grows with the pictures that share it."""
    figure, axes = _chart("true count", "found count")
    highest = 1
    for match_table, threshold, shade in curves[::-1]:
        point = match_table.at(threshold)
        counts, pictures = np.unique([point.objects, point.found], axis=1, return_counts=True)
        shown = counts.any(axis=0)  # Most classes are rightly absent from most pictures.
        (true, found), areas = counts[:, shown], _DOT_AREA * np.sqrt(pictures[shown])
        axes.scatter(true, found, areas, shade, alpha=0.7, linewidths=0, clip_on=False)
        highest = max(highest, counts.max())
    axes.axline((0, 0), slope=1, color=_FAINT, linewidth=1, linestyle=":")
    axes.set(xlim=(0, 1.05 * highest), ylim=(0, 1.05 * highest))
    axes.locator_params(integer=True)
    return _svg(figure)


def miss_rate_against_false_positives(curves: Sequence[tuple[MissCurve, str]]) -> str:
    """Miss-rate curves, on logarithmic axes. Dots mark the nine points of the average."""
    figure, axes = _chart("false positives a picture", "miss rate")
    lowest = min(curve.at(_FALSE_POSITIVES[-1]) for curve, _ in curves)
    bottom = max(tick for tick in _MISS_TICKS[:-2] if tick <= max(0.9 * lowest, _MISS_TICKS[0]))
    for curve, shade in curves[::-1]:
        for rates, style in ((_FALSE_POSITIVES, "-"), (REFERENCE_FPPI, ".")):
            misses = np.clip([curve.at(rate) for rate in rates], bottom, 1)
            axes.plot(rates, misses, style, color=shade, linewidth=1.8, markersize=7)
    axes.set(xlim=_FALSE_POSITIVES[[0, -1]], ylim=(0.95 * bottom, 1.05), xscale="log", yscale="log")
    axes.minorticks_off()
    ticks = [tick for tick in _MISS_TICKS if tick >= bottom]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.yaxis.labelpad = 1
    axes.xaxis.set_major_formatter("{x:g}")
    return _svg(figure)


def loss_against_step(losses: Sequence[tuple[int, float]]) -> str:
    """The training loss. The first steps may be off the chart, or they would flatten the rest."""
    figure, axes = _chart("step", "loss")
    steps, values = np.transpose(losses)
    axes.plot(steps, values, color=INK, linewidth=1.8)
    top = 1.1 * min(values.max(), 3 * np.median(values))
    axes.set(xlim=(0, steps[-1]), ylim=(min(values.min(), 0), top or 1))
    axes.locator_params(axis="x", integer=True)
    return _svg(figure)


def _chart(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((5.4, 4))
    axes = figure.add_axes((0.11, 0.12, 0.87, 0.8), xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set_xlabel(across, color=_FAINT)
    axes.set_ylabel(up, color=_FAINT)
    axes.grid(color=_GRID)
    axes.tick_params(length=0, labelcolor=_FAINT, pad=6)
    axes.set_frame_on(False)
    return figure, axes


def _svg(figure: Figure) -> str:
    figure.savefig(encoded := io.BytesIO(), format="svg", metadata={"Date": None})
    return data_uri("svg+xml", encoded.getvalue())
