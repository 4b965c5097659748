"""Fitting a model to the pyramid of voc-release5 and OpenCV.

Those never zoom a picture, and a rule has just three biases: for the first octave, for the second,
and for all the others.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from findling.dpm.grammar import Bias, Grammar
from findling.features.pyramid import Pyramid

_NEVER = -1000.0
"""The original's way to forbid an octave."""

_OCTAVES = 16


def from_octaves(three: ArrayLike, interval: int) -> Bias:
    return tuple(np.repeat(three, interval).tolist())


def to_octaves(bias: Bias, interval: int) -> list[float]:
    """The three biases, each that of its best level, so that no object loses by coarser steps."""
    levels = np.take(bias, np.arange(_OCTAVES * interval), mode="clip")
    octaves = np.split(levels, [interval, 2 * interval])
    return [max(float(octave.max()), _NEVER) for octave in octaves]


def rescaled(grammar: Grammar, source: Pyramid, target: Pyramid) -> Grammar:
    """The grammar with each bias at the levels of `target` whose cells are as large."""
    shift = round(source.interval * np.log2(target.finest_cell / source.finest_cell))

    def moved(bias: Bias) -> Bias:
        return (*bias[:1] * -shift, *bias[min(max(shift, 0), len(bias) - 1) :])

    rules = tuple(tuple(replace(r, bias=moved(r.bias)) for r in own) for own in grammar.rules)
    components = tuple(replace(rule, bias=moved(rule.bias)) for rule in grammar.components)
    return replace(grammar, rules=rules, components=components)


def finest_root_cell(grammar: Grammar, pyramid: Pyramid, by_octave: bool = False) -> float:
    """A root's finest cell in pixels. With `by_octave`, once `to_octaves` has set the biases."""
    interval, levels = pyramid.interval, []
    for rule in grammar.components:
        bias = from_octaves(to_octaves(rule.bias, interval), interval) if by_octave else rule.bias
        for_parts = interval * max(child.octaves for child in rule.children)
        levels.append(max(int(np.argmax(np.greater(bias, _NEVER))), for_parts))
    return float(pyramid.cell_sizes(min(levels)))
