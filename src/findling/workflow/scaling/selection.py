"""Choosing once, for all pictures of about one size, whether a model rescales them."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from PIL import Image

from findling.data.reading.image_size import quick_header
from findling.errors import FindlingError
from findling.media.pictures.loading import Picture, as_raster, picture_size
from findling.workflow.model.model import Model
from findling.workflow.scaling.evidence import ScaleEvidence, fixed_sample, log_choice
from findling.workflow.scaling.training_sizes import Rescale

Item = TypeVar("Item")

_GROUP_RATIO = 1.5  # Between the smallest and the largest size that share a choice.
_ENOUGH_PICTURES, _MAX_PICTURES = 4, 16
_MAX_HEADERS = 1000
_STREAM_STRIDE = 16  # Neighbouring frames are much alike.


@dataclass
class _SizeGroup:
    """What is known of the pictures of about one size."""

    evidence: ScaleEvidence = field(default_factory=ScaleEvidence)
    seen: int = 0
    is_final: bool = False
    logged: set[Rescale] = field(default_factory=set)


class ScaleSelector:
    """Gives each picture of a run its value of `rescale`, and says what it chose.

    Where the `pictures` are known beforehand, a few that are spread through them decide for all.
    In a stream, such as video, some pictures are measured as they come, until the choice is clear.
    """

    def __init__(self, model: Model, pictures: Sequence[Picture] = ()) -> None:
        self._model, self._pictures = model, pictures
        self._groups: defaultdict[int, _SizeGroup] = defaultdict(_SizeGroup)

    def select(self, picture: Picture, size: tuple[int, int] | None = None) -> Rescale | None:
        """The value for this picture, whose width and height the caller may know already."""
        if self._model.training_sizes is None or self._model.rescale is not None:
            return self._model.rescale
        size = size or size_of(picture)
        if size is None or not self._has_choice(size):
            return None
        group = self._groups[key := _group_key(size)]
        if not group.is_final and self._pictures:
            for other in fixed_sample(self._by_size[key], _MAX_PICTURES) or [picture]:
                if not group.is_final:
                    self._measure(other, group)
            group.is_final = True
        elif not group.is_final and group.seen % _STREAM_STRIDE == 0:
            self._measure(picture, group)
        group.seen += 1
        log_choice(size, group.evidence.choice, group.logged)
        return group.evidence.choice

    def _has_choice(self, size: tuple[int, int]) -> bool:
        assert self._model.training_sizes
        return len(self._model.training_sizes.zooms(size, self._model.object_size)) > 1

    def _measure(self, picture: Picture, group: _SizeGroup) -> None:
        with suppress(FindlingError, MemoryError):  # The search meets it too, and reports it.
            evidence = group.evidence.plus(self._model.scale_evidence(self._model.read(picture)))
            group.evidence = evidence
            group.is_final = evidence.pictures >= _ENOUGH_PICTURES and evidence.choice != "both"

    @cached_property
    def _by_size(self) -> defaultdict[int, list[Picture]]:
        groups = defaultdict(list)
        for picture in thinned(self._pictures):
            if (size := size_of(picture)) and self._has_choice(size):
                groups[_group_key(size)].append(picture)
        return groups


def thinned(items: Sequence[Item]) -> Sequence[Item]:
    """As many of a run's pictures as a selector considers, evenly spaced."""
    return items[:: math.ceil(len(items) / _MAX_HEADERS) or 1]


def size_of(picture: Picture) -> tuple[int, int] | None:
    """Width and height, unless the picture is unreadable, which its search will report."""
    with suppress(FindlingError):
        if isinstance(picture, str | os.PathLike):
            return quick_header(Path(picture))[:2]
        if isinstance(picture, bytes):
            return picture_size(picture)
        if isinstance(picture, Image.Image):
            return picture.size
        height, width, _ = as_raster(picture).values.shape
        return width, height
    return None


def _group_key(size: tuple[int, int]) -> int:
    return math.floor(math.log(math.prod(size), _GROUP_RATIO**2))
