"""Validating a method on held-out pictures, without giving them up for training."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from findling.core.detections import Detections
from findling.core.detector import Detector
from findling.core.modelfile import StateDict

Predict = Callable[[Detector, Sequence[int]], Mapping[int, Detections]]
"""Runs a detector on some of the training pictures, or on as many as there is time for."""

_STORED_INDICES = {"held_out": "held_out", "val_indices": "asked", "train_probe_indices": "fitted"}


@dataclass(frozen=True)
class Validation:
    """The held-out pictures of a training, by index, and the predictions on them once it is `done`.

    A method trains without `held_out`, calls `run` once, finishes on all pictures, and returns
    what `run` gave it.

    Attributes:
        held_out: the validation pictures and their near-duplicates. It may be empty.
        val_indices: the validation pictures.
        train_probe_indices: a few training pictures. If these go better, more labels would help.
    """

    held_out: frozenset[int] = frozenset()
    val_indices: frozenset[int] = frozenset()
    train_probe_indices: frozenset[int] = frozenset()
    predict: Predict = field(default=lambda detector, pictures: {}, repr=False)
    predictions: Mapping[int, Detections] = field(default_factory=dict, repr=False)
    done: bool = False

    @property
    def is_pending(self) -> bool:
        """Whether pictures are held out, and `run` is still to be called."""
        return bool(self.held_out) and not self.done

    @property
    def picture_count(self) -> int:
        """How many pictures `run` searches, so that a method can reserve time for it."""
        return len(self.val_indices) + len(self.train_probe_indices)

    def run(self, detector: Detector) -> Self:
        """A copy with the predictions of a detector that was trained without `held_out`."""
        indices = [*sorted(self.val_indices), *sorted(self.train_probe_indices)]
        return replace(self, predictions=self.predict(detector, indices), done=True)

    def to_state_dict(self) -> StateDict:
        header = {key: sorted(getattr(self, name)) for name, key in _STORED_INDICES.items()}
        labels = [(index, found.labels.tolist()) for index, found in self.predictions.items()]
        boxes = {f"{index}.boxes": found.boxes for index, found in self.predictions.items()}
        scores = {f"{index}.scores": found.scores for index, found in self.predictions.items()}
        return StateDict({**header, "is_sat": self.done, "labels": labels}, boxes | scores)

    def restored(self, state: StateDict) -> "Validation":
        """A copy as it was stored. With an empty header, no picture was held out."""
        header, arrays = state.header, state.arrays
        indices = {name: frozenset(header.get(key, ())) for name, key in _STORED_INDICES.items()}
        predictions = {
            index: Detections(arrays[f"{index}.boxes"], arrays[f"{index}.scores"], labels)
            for index, labels in header.get("labels", ())
        }
        done = header.get("is_sat", False)
        return Validation(**indices, predict=self.predict, predictions=predictions, done=done)
