"""The outputs of `detect`: where they go, the checks before a run, and the writing of tables."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from findling.core.outputs import LABELS, claim, reporting_write_errors
from findling.data.writing.api import LabelOutput
from findling.data.writing.output_checks import check_outputs
from findling.data.writing.records import Result
from findling.data.writing.spreadsheet import counting
from findling.drawing.styles import Style
from findling.errors import FindlingError
from findling.media.pictures.writing import is_our_picture
from findling.media.pixel_size import PixelSize
from findling.media.sources import (
    PICTURE_SUFFIXES,
    VIDEO_SUFFIXES,
    Source,
    Sources,
    absolute,
    expand_sources,
    is_picture,
)
from findling.media.video.footage import holds_frames, is_footage, is_video
from findling.workflow.detection.label_images import claim_label_images
from findling.workflow.detection.measurements import measuring
from findling.workflow.detection.prelabelling import keeping_existing_labels
from findling.workflow.detection.worker import FrameResult

log = logging.getLogger(__name__)

_DRAWING_SUFFIXES = (".png", ".jpg", ".jpeg")
_STANDARD_OUTPUT = LabelOutput(None, "csv")
_MAX_STEM_BYTES = 230  # A name may have 255, with the journal's ending.


@dataclass(frozen=True)
class DetectOutputs:
    """The outputs of `detect`.

    Attributes:
        drawings: a folder, or a picture or video file where there is one source.
        counts: a CSV file.
        crops: a folder.
        heat: whether drawings show the model's heat maps too.
        style: of the drawings. By default it depends on how crowded each picture is.
        measurements: a CSV file.
        masks: a folder for label images.
        pixel_size: for the measurements. By default it is each picture's own.
    """

    labels: LabelOutput = _STANDARD_OUTPUT
    drawings: Path | None = None
    counts: Path | None = None
    crops: Path | None = None
    heat: bool = False
    style: Style | None = None
    measurements: Path | None = None
    masks: Path | None = None
    pixel_size: PixelSize | None = None

    @property
    def journal(self) -> Path | None:
        """Where the results wait until the run is finished, unless they go to a stream."""
        path = self.labels.path
        if path and self.labels.is_folder:
            return path / ".unfinished"
        if path and (file := _file_behind(path)):
            stem = os.fsencode(file.name)[:_MAX_STEM_BYTES].decode(errors="ignore")
            return file.with_name(f"{stem}.unfinished")
        return None

    @property
    def tables(self) -> list[Path]:
        """The outputs that hold the results of all sources in one file."""
        labels = None if self.labels.is_folder else self.labels.path
        return [*filter(None, [labels, self.counts, self.measurements])]

    def find_sources(self, paths: Sequence[Path], timed: bool) -> Sequence[Source]:
        """The sources in `paths`. A folder is one video if it is `timed` or drawn as one."""
        as_frames = timed or (self.drawings is not None and is_video(self.drawings))
        videos = VIDEO_SUFFIXES if self.labels.format == "csv" else frozenset()
        found = expand_sources(
            paths, PICTURE_SUFFIXES | videos, lambda folder: as_frames and holds_frames(folder)
        )
        return without_our_outputs(found, paths, self.drawings, self.crops, self.masks)

    def claimed(
        self,
        sources: Sequence[Source],
        inputs: Sequence[Path],
        classes: Sequence[str],
        overwrite: bool,
        own_tables: Sequence[Path] = (),
        resumed: bool = False,
    ) -> "DetectOutputs":
        """The outputs to write. It fails now if one could not be written, or would lose something.

        Args:
            inputs: all the files and folders that the user named for reading.
            own_tables: those that this run wrote before it was stopped.
            resumed: whether this run had begun to write its labels before.
        """
        keeps_labels = self.labels.is_folder and not overwrite

        def is_exempt(path: Path) -> bool:
            return path in own_tables or (keeps_labels and path not in self.tables)

        if self.heat and not self.drawings:
            raise FindlingError("Heat is shown in the drawings. Add --draw.")
        if self.style and not self.drawings:
            raise FindlingError("--style is the style of the drawings. Add --draw.")
        if self.pixel_size and not self.measurements:
            raise FindlingError("--pixel-size gives the unit of the measurements. Add --measure.")
        videos = (source for source in sources if is_footage(source.path))
        if self.labels.format != "csv" and (video := next(videos, None)):
            raise FindlingError(
                f"{video.name} is a video or a stack, and {self.labels.format} labels only "
                "pictures. Write the results to a .csv file."
            )
        labels = chain(self.labels.targets(sources), filter(None, [self.counts, self.measurements]))
        read = chain(inputs, (source.path for source in sources))
        check_outputs(labels, drawing_paths(self.drawings, sources), read, overwrite, is_exempt)
        if self.masks:
            claim_label_images(self.masks, sources, inputs, overwrite)
        for path in own_tables:
            claim(path, LABELS, overwrite=True)
        if not keeps_labels:
            return self
        return replace(self, labels=keeping_existing_labels(self.labels, sources, classes, resumed))

    def write(
        self, results: Iterable[FrameResult], classes: Sequence[str], live: bool = False
    ) -> None:
        """Write the labels and the tables. `live` results come from a camera."""
        with (
            counting(classes, self.counts, live) if self.counts else nullcontext() as counts,
            measuring(self.measurements, live) if self.measurements else nullcontext() as measure,
        ):

            def rows() -> Iterator[Result]:
                for one in results:
                    if not one.error:
                        row = Result(one.source, one.frame, one.width, one.height, one.found)
                        if counts:
                            counts(row)
                        if measure and one.measured:
                            measure(row, one.measured)
                        yield row
                    elif counts:
                        counts.unreadable(one.source, one.frame)

            self.labels.write(rows(), classes, live)


def without_our_outputs(
    sources: Sequence[Source], named: Iterable[Path], *folders: Path | None
) -> Sequence[Source]:
    """The sources but for earlier drawings, crops and label images, unless those are `named`.

    Where there are no others, they are what the user means, apart from those in the run's own
    output `folders`.
    """
    wanted = set(named)
    others = Sources(one for one in sources if one.path in wanted or not _is_our_output(one.path))
    if not others:
        own = [absolute(folder) for folder in folders if folder]
        others = Sources(s for s in sources if not any(map(absolute(s.path).is_relative_to, own)))
    if others and (passed := len(sources) - len(others)):
        log.info("Drawings and crops of earlier runs, which are passed over: %d.", passed)
    return others or sources


def _is_our_output(path: Path) -> bool:
    if not is_video(path):
        return is_our_picture(path)
    from findling.media.video.writing import is_our_video

    return is_our_video(path)


def _file_behind(output: Path) -> Path | None:
    """The file that is written, also through a link such as /dev/stdout. None for a stream."""
    with reporting_write_errors(output):
        if output.exists() and not output.is_file():
            return None
        return output.resolve() if output.is_symlink() else output


def drawing_path(drawings: Path, source: Source, played: bool = False) -> Path:
    """`drawings` itself if it names a file, or else the source's place in that folder.

    With `played`, the source is a video whatever its extension.
    """
    if _names_one_drawing(drawings):
        return drawings
    kept = (".mp4",) if played or is_footage(source.path) else _DRAWING_SUFFIXES
    # Added, not swapped, so that the drawings of a.tif and a.png stay apart.
    return drawings / f"{source.name}{'' if source.name.suffix.lower() in kept else kept[0]}"


def drawing_paths(
    drawings: Path | None, sources: Sequence[Source], played: bool = False
) -> Iterable[Path]:
    """The drawing of each source, after checking that `drawings` can hold them."""
    if drawings is None:
        return []
    if _names_one_drawing(drawings):
        if len(sources) > 1:
            raise FindlingError(
                f"{drawings} is one file, but there are {len(sources)} sources. "
                "Give --draw a folder."
            )
        if played or is_footage(sources[0].path):
            from findling.media.video.writing import check_video_name

            check_video_name(drawings)
        elif not is_picture(drawings):
            raise FindlingError(f"{sources[0].path} is one picture. End --draw in .png or .jpg.")
    return (drawing_path(drawings, source, played) for source in sources)


def _names_one_drawing(path: Path) -> bool:
    return (is_picture(path) or is_video(path)) and not path.is_dir()
