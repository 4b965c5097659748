"""The training set of a boxed clip, whose labels are made unless they are saved already."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from findling.data.dataset import Dataset
from findling.data.reading.api import read_dataset
from findling.runtime.budget import Budget
from findling.workflow.from_box.label_folder import LabelFolder
from findling.workflow.from_box.labelling import BoxedClip

log = logging.getLogger(__name__)


def clip_frames(
    clip: BoxedClip,
    folder: Path,
    budget: Budget,
    seconds: float,
    inputs: Iterable[Path],
    resume: bool,
    overwrite: bool,
) -> Dataset:
    """The clip's frames with the labels in `folder`, which take up to so many `seconds` to make.

    `inputs` are the run's other files and folders. A resumed run keeps to its labels.
    """
    saved = LabelFolder(folder)
    is_labelled = saved.holds_labels_of(clip)
    overwrite = overwrite or (is_labelled and saved.were_hurried(seconds))
    if is_labelled and (resume or not overwrite):
        log.info("Using the labels in %s as they are. --overwrite makes them anew.", saved.file)
    else:
        saved.check([clip.source, *inputs], overwrite)
        with TemporaryDirectory() as scratch:
            saved.save(clip.label(Path(scratch), budget, seconds), clip)
    frames = read_dataset(saved.file)
    # The folder's name comes from the model's, and says nothing of a split.
    return replace(frames, samples=tuple(replace(sample, split=None) for sample in frames))
