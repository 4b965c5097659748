"""Planting mistakes in labels, for the benchmarks of the verdict and of the report."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles
from findling.core import boxes as geometry
from findling.data.dataset import Dataset, Sample

KINDS = ("dropped", "wrong class", "shifted", "spurious")


class Planted(NamedTuple):
    """A mistake, with the box of the object or, if it is spurious, of the label."""

    kind: str
    box: Doubles


def plant(data: Dataset, rate: float, seed: int) -> tuple[Dataset, list[list[Planted]]]:
    """The data with a mistake for a fraction of its objects, and each picture's mistakes."""
    random = np.random.default_rng(seed)
    kinds = [kind for kind in KINDS if kind != "wrong class" or len(data.classes) > 1]
    samples, planted = [], []
    for sample in data:
        chosen = np.flatnonzero(sample.usable & (random.random(len(sample.boxes)) < rate))
        faults = {int(index): str(random.choice(kinds)) for index in chosen}
        spoilt, mistakes = _spoil(sample, faults, data.classes, random)
        samples.append(spoilt)
        planted.append(mistakes)
    return replace(data, samples=tuple(samples)), planted


def _spoil(
    sample: Sample, faults: dict[int, str], classes: tuple[str, ...], random: np.random.Generator
) -> tuple[Sample, list[Planted]]:
    rows, planted = [], []
    extent = np.array([sample.width, sample.height])
    for index, (box, label) in enumerate(zip(sample.boxes, sample.labels.tolist(), strict=True)):
        kind, size, written = faults.get(index), geometry.sizes(box), box
        if kind == "wrong class":
            label = str(random.choice([name for name in classes if name != label]))
        elif kind == "shifted":  # To an IoU of 0.18 to 0.43, towards the picture's middle.
            step = np.eye(2)[random.integers(2)] * size * random.uniform(0.4, 0.7)
            step *= np.where(geometry.centres(box) < extent / 2, 1, -1)
            written = geometry.clip(box + np.tile(step, 2), *extent)
        elif kind == "spurious":
            corner = random.random(2) * (extent - size)
            box = np.concatenate([corner, corner + size])
            rows.append((index, box, label))
        if kind != "dropped":
            rows.append((index, written, label))
        if kind:
            planted.append(Planted(kind, box))
    kept = [row[0] for row in rows]
    spoilt = replace(
        sample,
        boxes=np.reshape([row[1] for row in rows], (-1, 4)),
        labels=np.array([row[2] for row in rows], str),
        difficult=sample.difficult[kept],
        crowd=sample.crowd[kept],
        masks=(),
        visible=None,
    )
    return spoilt, planted
