"""Deriving a cascade from a model alone, with a synthetic picture in place of photographs."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from findling.arrays import Pixels
from findling.dpm.cascade.fitting import BoundRegression, ScoreSampler, join_samples
from findling.dpm.cascade.projection import fit_pca
from findling.dpm.cascade.thresholds import Cascade, PruningThresholds
from findling.dpm.grammar import Grammar
from findling.features.pyramid import Pyramid
from findling.features.resample import to_planes

SLACK = 2.0
"""Standard errors that are added to every bound, unless training pictures need more."""

# Fractions of locations that pass the prefilter. With more, pruning seldom pays; with fewer,
# harder pruning would save nothing.
_MAX_PASSING, _MIN_PASSING = 0.05, 0.005
_SIDE, _LEAVES, _RADII, _NOISE = 400, 3000, (4, 100), 2.0
_SCALES = 3


class CascadeBuilder:
    """The PCA projection, and each component's fitted bounds. Lists have an item a class."""

    def __init__(self, grammars: Sequence[Grammar]) -> None:
        random = np.random.default_rng(0)
        planes = to_planes(dead_leaves(random))
        chains = [Pyramid(interval=_SCALES).chain(planes, first)[:2] for first in range(_SCALES)]
        self.pca = fit_pca([fine for fine, _ in chains], [f for g in grammars for f in g.filters])
        self.samplers = [ScoreSampler(grammar, self.pca) for grammar in grammars]
        self.samples = [
            join_samples(own.sample(c, own.random_locations(c, random)) for c in chains)
            for own in self.samplers
        ]
        self.regressions = [list(map(BoundRegression.fit, fits)) for fits in self.samples]

    def pruning(self, slacks: Sequence[float]) -> tuple[tuple[PruningThresholds, ...], ...]:
        """The pruning thresholds of each class and component, for each class's slack."""
        return tuple(
            tuple(
                regression.thresholds(filters, slack)
                for regression, filters in zip(fits, sampler.bases.values(), strict=True)
            )
            for fits, sampler, slack in zip(self.regressions, self.samplers, slacks, strict=True)
        )


def derive_cascade(grammars: Sequence[Grammar]) -> Cascade:
    """A cascade for the range of margins over which pruning saves time."""
    builder = CascadeBuilder(grammars)
    first_bounds = [
        regression.bounds(samples)[:, 0] + SLACK * regression.errors[0] + max(rule.bias)
        for grammar, fits, own in zip(grammars, builder.regressions, builder.samples, strict=True)
        for rule, regression, samples in zip(grammar.components, fits, own, strict=True)
    ]
    quantiles = 1 - _MAX_PASSING, 1 - _MIN_PASSING
    lowest, highest = np.quantile(np.concatenate(first_bounds), quantiles).tolist()
    return Cascade(builder.pca, builder.pruning([SLACK] * len(grammars)), lowest, highest)


def dead_leaves(random: np.random.Generator) -> Pixels:
    """A picture of overlapping shapes of all sizes: Matheron's model of natural scenes."""
    side = 2 * _SIDE  # Drawn large and shrunk, for smooth edges.
    picture = Image.new("RGB", (side, side), "grey")
    draw = ImageDraw.Draw(picture)
    # A density of 1 / radius ** 3 looks the same at every scale.
    radii = 2 * random.uniform(_RADII[1] ** -2, _RADII[0] ** -2, (_LEAVES, 1)) ** -0.5
    halves = radii * random.lognormal(0, 0.7, (_LEAVES, 2))
    centres = random.uniform(0, side, (_LEAVES, 2))
    colours = random.integers(256, size=(_LEAVES, 3))
    for index, box in enumerate(np.hstack([centres - halves, centres + halves]).tolist()):
        (draw.ellipse if index % 2 else draw.rectangle)(box, fill=tuple(colours[index].tolist()))
    noisy = np.asarray(picture.reduce(2)) + random.normal(0, _NOISE, (_SIDE, _SIDE, 1))
    pixels: Pixels = noisy.clip(0, 255).astype(np.uint8)
    return pixels
