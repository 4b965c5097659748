"""Everything that is wrong with a data set, and what it holds, found in one pass."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from findling.arrays import Reals
from findling.core.boxes import sizes
from findling.data.dataset import Dataset, Sample
from findling.data.duplicates import ImageSignature, copies, lookalikes
from findling.data.reading.api import Reading
from findling.data.reading.diagnostics import Diagnostics, abridged, without_repeats
from findling.data.selection import merge
from findling.errors import FindlingError
from findling.runtime.job import Progress
from findling.runtime.parallel.threads import parallel_map

_TINY_SIDE = 4


@dataclass(frozen=True)
class SplitSummary:
    pictures: int
    background: int
    boxes: int


@dataclass(frozen=True)
class ClassSummary:
    """`widths` and `heights` are the least, the median and the most, in pixels."""

    boxes: int
    pictures: int
    difficult: int
    crowds: int
    masks: int
    widths: list[float]
    heights: list[float]


@dataclass(frozen=True)
class Remark:
    """A kind of repair, omission or oddity, and each place where it came up."""

    kind: str
    count: int
    places: list[str]


@dataclass(frozen=True)
class LabelReport:
    """`problems` would stop a command or spoil a score. `remarks` would not."""

    formats: list[str]
    splits: dict[str, SplitSummary]
    classes: dict[str, ClassSummary]
    remarks: list[Remark]
    problems: list[str]

    def problem_lines(self) -> list[str]:
        """The first few problems of each kind, and a count of its others."""
        return without_repeats(self.problems, "and {:,} more like these, which --json lists")


def check_labels(readings: Sequence[Reading], progress: Progress) -> tuple[Dataset, LabelReport]:
    """Their data as one, and what is wrong with it. They must have thorough notes."""
    data, notes = readings[0].dataset, readings[0].layout.notes
    if others := readings[1:]:
        data = merge(reading.dataset for reading in readings)
        for other in others:
            notes.absorb(other.layout.notes)
    formats = list(dict.fromkeys(name for reading in readings for name in reading.formats))
    _examine_pictures(data.samples, notes, progress)
    _examine_boxes(data, notes)
    remarks = [
        Remark(kind, notes.count(kind), list(dict.fromkeys(str(where) for where, _ in cases)))
        for kind, cases in notes.cases.items()
    ]
    return data, LabelReport(formats, _splits(data), _classes(data), remarks, notes.faults)


def _examine_pictures(samples: Sequence[Sample], notes: Diagnostics, progress: Progress) -> None:
    sound, likenesses = [], []
    for at, (sample, outcome) in enumerate(zip(samples, parallel_map(_look, samples), strict=True)):
        progress("Checking pictures", at / len(samples), math.inf)
        if isinstance(outcome, FindlingError):
            notes.refuse(outcome)
        else:
            sound.append(sample)
            likenesses.append(outcome)
    splits = [sample.split or "train" for sample in sound]  # No split is trained on too.

    def named(group: Sequence[int]) -> str:
        names = [f"{sound[at].path} ({sound[at].split or 'no split'})" for at in group]
        firsts = {splits[at]: name for at, name in zip(group[::-1], names[::-1], strict=True)}
        names.sort(key=lambda name: name not in firsts.values())  # Every split is shown.
        return " and ".join(abridged(names, "{:,} more"))

    for group in copies(likenesses):
        if len({splits[at] for at in group}) > 1:
            cause = "are duplicates in different splits, which makes scores too high"
            notes.refuse(FindlingError(f"{named(group)} {cause}. Keep the picture in one split."))
        else:
            notes.add("Duplicate pictures within a split", named(group), len(group) - 1)
    for pair in lookalikes(likenesses, splits):
        notes.add("Pictures that are nearly duplicates of one in another split", named(pair))


def _look(sample: Sample) -> ImageSignature | FindlingError:
    try:
        for at in range(len(sample.masks)):
            sample.mask(at)
        return ImageSignature.of(sample.path)
    except FindlingError as fault:
        return fault


def _examine_boxes(data: Dataset, notes: Diagnostics) -> None:
    for sample in data:
        tiny = int((sizes(sample.boxes).min(axis=1) < _TINY_SIDE).sum())
        notes.add(f"Boxes under {_TINY_SIDE} pixels a side", sample.path, tiny)
    training = tuple(sample for sample in data if sample.split in ("train", None))
    if training:
        learnable = Dataset(training, data.classes).boxed_classes()
        for name in data.classes:
            notes.add("Classes with no box to train on", name, name not in learnable)


def _splits(data: Dataset) -> dict[str, SplitSummary]:
    counts = defaultdict(list)
    for sample in data:
        counts[sample.split or "none"].append(len(sample.boxes))
    return {split: SplitSummary(len(n), n.count(0), sum(n)) for split, n in counts.items()}


def _classes(data: Dataset) -> dict[str, ClassSummary]:
    rows = defaultdict(list)
    for at, sample in enumerate(data):
        masked = [bool(mask) for mask in sample.masks] or [False] * len(sample.boxes)
        pictures = [at] * len(masked)
        table = np.column_stack(
            [pictures, sample.difficult, sample.crowd, masked, sizes(sample.boxes)]
        )
        for name, row in zip(sample.labels.tolist(), table.tolist(), strict=True):
            rows[name].append(row)
    return {name: _summary(np.reshape(rows[name], (-1, 6))) for name in data.classes}


def _summary(rows: Reals) -> ClassSummary:
    pictures, *flags, widths, heights = rows.T
    difficult, crowds, masks = (int(column.sum()) for column in flags)
    return ClassSummary(
        len(rows), len(set(pictures)), difficult, crowds, masks, _spread(widths), _spread(heights)
    )


def _spread(values: Reals) -> list[float]:
    return list(np.quantile(values, [0, 0.5, 1]).round(1).tolist()) if len(values) else []
