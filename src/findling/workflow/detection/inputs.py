"""Pictures, folders and videos as one stream of `InputFrame`s."""

import math
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from findling.errors import FindlingError
from findling.media.addresses import is_camera
from findling.media.pictures.loading import Picture, rereadable
from findling.media.sources import Source
from findling.media.video.footage import Footage, is_footage
from findling.media.video.frames import BrokenFootageError
from findling.runtime.progress import Progress
from findling.workflow.model.model import Model
from findling.workflow.scaling.selection import ScaleSelector, size_of, thinned
from findling.workflow.scaling.training_sizes import Rescale
from findling.workflow.video.span import SourcePosition, Span, play

IN_MEMORY = Source(Path(), Path())
"""The source of a picture that is no file."""

_VAST_PIXELS = 30e6


class InputFrame(NamedTuple):
    """One picture or video frame to search, or the `error` that came in its place.

    Attributes:
        picture: if it is a path, a worker decodes it.
        frame, time, footage: of a video frame. A picture is frame 0, and has no footage.
        rescale: the scale that was chosen for it.
        is_vast: whether it is so large that several at once would fill the memory.
    """

    source: Source
    picture: Picture | None
    frame: int = 0
    time: float = 0.0
    footage: Footage | None = None
    rescale: Rescale | None = None
    is_vast: bool = False
    error: str = ""


InputFrames: TypeAlias = Generator[InputFrame, None, None]


def source_frames(
    model: Model, sources: Sequence[Source], span: Span, progress: Progress, first: int = 0
) -> InputFrames:
    """Each picture and video frame from the `first` source on, until the run is interrupted."""
    scales = ScaleSelector(model, [path for path, _ in thinned(sources) if not is_camera(path)])
    for number in range(first, len(sources)):
        if progress.interrupted:
            return
        if not is_footage((source := sources[number]).path):
            progress.report("Detecting", number / len(sources))
            yield _with_scale(scales, source, source.path)
            continue
        try:
            footage, position = Footage(source.path, span.fps), SourcePosition(number, len(sources))
            yield from video_frames(model, source, footage, span, progress, position)
        except FindlingError as error:
            index = error.index if isinstance(error, BrokenFootageError) else 0
            yield InputFrame(source, None, index, error=str(error))


def video_frames(
    model: Model,
    source: Source,
    footage: Footage,
    span: Span,
    progress: Progress,
    position: SourcePosition,
) -> InputFrames:
    """The frames of one video, whose scale is chosen as they come."""
    scales = ScaleSelector(model)
    for frame in play(footage, span, progress, position):
        item = _with_scale(scales, source, frame.picture)
        yield item._replace(frame=frame.index, time=frame.time, footage=footage)


def picture_frames(model: Model, pictures: Iterable[Picture]) -> InputFrames:
    """One frame for each picture. In a sequence, all the pictures decide the scale."""
    scales = ScaleSelector(model, pictures if isinstance(pictures, Sequence) else ())
    for picture in map(rereadable, pictures):
        source = Source(picture, Path(picture.name)) if isinstance(picture, Path) else IN_MEMORY
        yield _with_scale(scales, source, picture)


def _with_scale(scales: ScaleSelector, source: Source, picture: Picture) -> InputFrame:
    size = size_of(picture)
    is_vast = size is not None and math.prod(size) > _VAST_PIXELS
    return InputFrame(source, picture, rescale=scales.select(picture, size), is_vast=is_vast)
