"""Curves as SVG. They hold none of the user's words: the page gives the key to their colours."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from findling.metrics.tally import Tally, f1_of
from findling.report.gallery import data_uri

INK, _FAINT, _GRID = "#1c2430", "#667085", "#e6e9ee"
_STEPS = np.linspace(0, 1, 401)


class Curve(NamedTuple):
    tally: Tally
    threshold: float
    colour: str


def colour(rank: int) -> str:
    """Ten strong colours, then their pale twins, then grey."""
    return to_hex(colormaps["tab20"](2 * rank % 20 + rank // 10)) if rank < 20 else "#c5cad3"


def precision_against_recall(curves: Sequence[Curve]) -> str:
    """Earlier curves lie on top. A dot marks each threshold."""
    figure, axes = _chart("recall", "precision")
    for tally, threshold, shade in curves[::-1]:
        _, precision, recall = tally.curve()
        envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
        reached = np.append(_STEPS[recall.max(initial=0) > _STEPS], recall[-1:])
        heights = envelope[np.searchsorted(recall, reached)]
        reached, heights = np.append(reached, recall[-1:]), np.append(heights, precision[-1:])
        axes.plot(reached, heights, color=shade, linewidth=2.4 if shade == INK else 1.4)
        if (outcome := tally.at(threshold)).precision is not None:
            axes.plot(outcome.recall, outcome.precision, "o", color=shade, markeredgecolor="white")
    return _svg(figure)


def figures_against_threshold(tally: Tally, threshold: float) -> str:
    figure, axes = _chart("threshold", "")
    scores, precision, recall = tally.curve()
    last = np.searchsorted(-scores, -_STEPS, side="right") - 1
    steps, precision, recall = (
        _STEPS[last >= 0],
        precision[last[last >= 0]],
        recall[last[last >= 0]],
    )
    axes.axvline(threshold, color=_FAINT, linewidth=1, linestyle=":")
    axes.plot(steps, precision, color=_FAINT, linewidth=1.4, label="precision")
    axes.plot(steps, recall, color=_FAINT, linewidth=1.4, linestyle="--", label="recall")
    axes.plot(steps, f1_of(precision, recall), color=INK, linewidth=2.4, label="F1")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=3, frameon=False)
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
