"""Which pictures of a data set serve for training and which for evaluation."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from findling.data.dataset import Dataset, Sample
from findling.data.reading.diagnostics import Diagnostics
from findling.data.reading.records import ImageRecord
from findling.data.reading.repair import build_samples
from findling.errors import FindlingError
from findling.media.sources import absolute, expand_sources

log = logging.getLogger(__name__)


def for_training(dataset: Dataset) -> Dataset:
    """The train split, or val where there is none, and the pictures that are in no split.

    A picture of the test split is never among them, even if another split lists it too.
    """
    split = "train" if any(sample.split == "train" for sample in dataset) else "val"
    tested = {sample.path for sample in dataset if sample.split == "test"}
    chosen = [s for s in dataset if s.split in (split, None) and s.path not in tested]
    if tested and not chosen:
        raise FindlingError(
            f"{min(tested)} and all the other pictures are in the test split, which is never "
            "trained on. Name the training labels, or take 'test' out of the name of these."
        )
    return _narrowed(dataset, chosen, "Training")


def for_evaluation(dataset: Dataset) -> Dataset:
    """The test split, else val, else everything. A split with no boxes cannot be scored."""
    for split in ("test", "val"):
        chosen = [sample for sample in dataset if sample.split == split]
        if any(len(sample.boxes) for sample in chosen):
            return _narrowed(dataset, chosen, "Evaluating")
    return dataset


def merge(datasets: Iterable[Dataset]) -> Dataset:
    """One data set from several. Classes match by name, and a repeated sample counts once."""
    return sum(datasets, Dataset((), ()))


def read_negatives(folder: str | os.PathLike[str]) -> Dataset:
    """The pictures in a folder, as background."""
    pictures = [absolute(source.path) for source in expand_sources([Path(folder)])]
    records = [ImageRecord(picture, Path(folder), []) for picture in pictures]
    return Dataset(*build_samples(records, (), Diagnostics()))


def _narrowed(dataset: Dataset, chosen: Sequence[Sample], purpose: str) -> Dataset:
    if len(chosen) < len(dataset):
        others = Counter(sample.split or "no split" for sample in set(dataset) - set(chosen))
        listing = ", ".join(f"{count} in {split}" for split, count in sorted(others.items()))
        log.info("%s on %d pictures, leaving out %s.", purpose, len(chosen), listing)
    return replace(dataset, samples=tuple(chosen))
