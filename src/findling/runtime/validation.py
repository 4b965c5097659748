"""How a method is tested on pictures that it has not fitted, without giving them up for good."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from findling.core.detections import Detections
from findling.core.detector import Detector
from findling.core.modelfile import StateDict

Search = Callable[[Detector, Sequence[int]], Mapping[int, Detections]]
"""Runs a detector on some of the training pictures, or on as many as there is time for."""


@dataclass
class Validation:
    """A method trains without `held_out`, calls `sit` once, and then finishes on all pictures.

    Pictures are indices into the training data. Read them after `Job.saved`, which restores them.

    Attributes:
        held_out: may be empty, and then `sit` searches nothing.
        asked: those of them that are searched. The rest are their near-duplicates.
        fitted: a few that are not held out. If they go better, more labels would help.
        answers: what the detector found in each picture.
    """

    held_out: frozenset[int] = frozenset()
    asked: frozenset[int] = frozenset()
    fitted: frozenset[int] = frozenset()
    search: Search = field(default=lambda detector, pictures: {}, repr=False)
    answers: dict[int, Detections] = field(default_factory=dict, repr=False)
    is_sat: bool = False

    @property
    def pictures(self) -> int:
        """How many pictures `sit` searches, so that a method can keep time for it."""
        return len(self.asked) + len(self.fitted)

    def sit(self, detector: Detector) -> None:
        """`detector` must not have fitted the held-out pictures."""
        self.answers = dict(self.search(detector, [*sorted(self.asked), *sorted(self.fitted)]))
        self.is_sat = True

    def to_state_dict(self) -> StateDict:
        header = {
            "held_out": sorted(self.held_out),
            "asked": sorted(self.asked),
            "fitted": sorted(self.fitted),
            "is_sat": self.is_sat,
            "labels": [(index, found.labels.tolist()) for index, found in self.answers.items()],
        }
        boxes = {f"{index}.boxes": found.boxes for index, found in self.answers.items()}
        scores = {f"{index}.scores": found.scores for index, found in self.answers.items()}
        return StateDict(header, boxes | scores)

    def restore(self, contents: StateDict) -> None:
        """With an empty header, the run had no exam, and has fitted every picture."""
        header, arrays = contents.header, contents.arrays
        self.held_out = frozenset(header.get("held_out", ()))
        self.asked = frozenset(header.get("asked", ()))
        self.fitted = frozenset(header.get("fitted", ()))
        self.is_sat = header.get("is_sat", False)
        self.answers = {
            index: Detections(arrays[f"{index}.boxes"], arrays[f"{index}.scores"], labels)
            for index, labels in header.get("labels", ())
        }
