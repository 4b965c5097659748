"""A cascade from a model alone. A drawn picture stands in for the statistics of photographs."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from findling.arrays import Pixels
from findling.dpm.cascade.fitting import Forecast, Witness, pooled
from findling.dpm.cascade.gates import Cascade, Gate
from findling.dpm.cascade.lens import fit_lens
from findling.dpm.grammar import Grammar
from findling.features.pyramid import Pyramid
from findling.features.resample import to_planes

CAUTION = 2.0
"""Standard errors that are added to every hope, unless training pictures ask for more."""

# Shares of places that pass their sketches. With more, pruning seldom pays; with fewer,
# harder pruning would save nothing.
_MAX_PASSING, _MIN_PASSING = 0.05, 0.005
_SIDE, _LEAVES, _RADII, _NOISE = 400, 3000, (4, 100), 2.0
_SCALES, _PLACES = 3, 600


class Draft:
    """A cascade that lacks only its cautions and its margins. Its lists go by class."""

    def __init__(self, grammars: Sequence[Grammar]) -> None:
        random = np.random.default_rng(0)
        planes = to_planes(dead_leaves(random))
        chains = [Pyramid(interval=_SCALES).chain(planes, first)[:2] for first in range(_SCALES)]
        self.lens = fit_lens([fine for fine, _ in chains], [f for g in grammars for f in g.filters])
        self.witnesses = [Witness(grammar, self.lens) for grammar in grammars]
        self.evidence = [
            pooled(witness.observe(c, witness.anywhere(c, _PLACES, random)) for c in chains)
            for witness in self.witnesses
        ]
        self.forecasts = [list(map(Forecast.fit, own)) for own in self.evidence]

    def gates(self, cautions: Sequence[float]) -> tuple[tuple[Gate, ...], ...]:
        return tuple(
            tuple(
                forecast.gate(filters, caution)
                for forecast, filters in zip(own, witness.ingredients.values(), strict=True)
            )
            for own, witness, caution in zip(self.forecasts, self.witnesses, cautions, strict=True)
        )


def derive_cascade(grammars: Sequence[Grammar]) -> Cascade:
    """It prunes for the margin that is asked for, over the range in which that saves time."""
    draft = Draft(grammars)
    first_hopes = [
        forecast.hopes(evidence)[:, 0] + CAUTION * forecast.errors[0] + max(rule.bias)
        for grammar, fits, seen in zip(grammars, draft.forecasts, draft.evidence, strict=True)
        for rule, forecast, evidence in zip(grammar.components, fits, seen, strict=True)
    ]
    shares = 1 - _MAX_PASSING, 1 - _MIN_PASSING
    lowest, highest = np.quantile(np.concatenate(first_hopes), shares).tolist()
    return Cascade(draft.lens, draft.gates([CAUTION] * len(grammars)), lowest, highest)


def dead_leaves(random: np.random.Generator) -> Pixels:
    """Shapes of all sizes that hide each other: Matheron's model of natural scenes."""
    side = 2 * _SIDE  # Drawn large and shrunk, for smooth edges.
    picture = Image.new("RGB", (side, side), "grey")
    pen = ImageDraw.Draw(picture)
    # A density of 1 / radius ** 3 looks the same at every scale.
    radii = 2 * random.uniform(_RADII[1] ** -2, _RADII[0] ** -2, (_LEAVES, 1)) ** -0.5
    halves = radii * random.lognormal(0, 0.7, (_LEAVES, 2))
    centres = random.uniform(0, side, (_LEAVES, 2))
    colours = random.integers(256, size=(_LEAVES, 3))
    for index, box in enumerate(np.hstack([centres - halves, centres + halves]).tolist()):
        (pen.ellipse if index % 2 else pen.rectangle)(box, fill=tuple(colours[index].tolist()))
    noisy = np.asarray(picture.reduce(2)) + random.normal(0, _NOISE, (_SIDE, _SIDE, 1))
    pixels: Pixels = noisy.clip(0, 255).astype(np.uint8)
    return pixels
