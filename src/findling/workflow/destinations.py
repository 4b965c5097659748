"""Where a run over many sources writes."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from findling.core.errors import FindlingError
from findling.core.outputs import check_writable, reporting_write_errors
from findling.data.writing import LabelOutput
from findling.media.sources import (
    PICTURE_SUFFIXES,
    VIDEO_SUFFIXES,
    Source,
    expand_sources,
    is_picture,
)
from findling.media.video import holds_frames, is_footage, is_video
from findling.workflow.output_checks import check_new, check_not_inputs, check_outputs

_DRAWING_SUFFIXES = (".png", ".jpg", ".jpeg")
_LONGEST_STEM = 230  # In bytes. A name may have 255, with the journal's ending.
_CROP_NAME = re.compile(r".+-\d{3,}-[\w-]*\.png")


@dataclass(frozen=True)
class Destinations:
    """The outputs of `detect`.

    Attributes:
        drawings: a folder, or a picture or video file where there is one source.
        counts: a CSV file.
        crops: a folder.
        heat: whether drawings show the model's heat maps too.
    """

    labels: LabelOutput
    drawings: Path | None = None
    counts: Path | None = None
    crops: Path | None = None
    heat: bool = False

    @property
    def picture_folders(self) -> list[Path]:
        return [folder for folder in (self.drawings, self.crops) if folder]

    @property
    def journal(self) -> Path | None:
        """Where the results wait until the run is finished, unless they go to a stream."""
        path = self.labels.path
        if path and self.labels.is_folder:
            return path / ".unfinished"
        if path and (file := file_behind(path)):
            stem = os.fsencode(file.name)[:_LONGEST_STEM].decode(errors="ignore")
            return file.with_name(f"{stem}.unfinished")
        return None

    def label_files(self, sources: Sequence[Source]) -> Iterator[Path]:
        """The counts included."""
        return chain(self.labels.targets(sources), filter(None, [self.counts]))

    def find_sources(self, paths: Sequence[Path], timed: bool) -> Sequence[Source]:
        """A folder is a video's frames if it is `timed`, or if it is to be drawn as one video."""
        as_frames = timed or (self.drawings is not None and is_video(self.drawings))
        return expand_sources(
            paths,
            PICTURE_SUFFIXES | VIDEO_SUFFIXES if self.labels.format == "csv" else PICTURE_SUFFIXES,
            self.picture_folders,
            lambda folder: as_frames and holds_frames(folder),
        )

    def check(
        self, sources: Sequence[Source], inputs: Sequence[Path], overwrite: bool, resumed: bool
    ) -> None:
        """Fail now if a file could not be written, or if writing it would lose something.

        `inputs` are all the files and folders that the user named for reading. A run that is
        `resumed` has made some of its drawings already.
        """
        if self.heat and not self.drawings:
            raise FindlingError("Heat is shown in the drawings. Add --draw.")
        videos = (source for source in sources if is_footage(source.path))
        if self.labels.format != "csv" and (video := next(videos, None)):
            raise FindlingError(
                f"{video.name} is a video or a stack, and {self.labels.format} labels only "
                "pictures. Write the results to a .csv file."
            )

        def read() -> Iterator[Path]:
            return chain(inputs, (source.path for source in sources))

        check_not_inputs(self._earlier_crops(sources), read())
        drawings = drawing_paths(self.drawings, sources)
        check_outputs(self.label_files(sources), drawings, read(), overwrite or resumed)
        if resumed and not overwrite:
            check_new(self.label_files(sources))
        if self.crops:
            check_writable(self.crops / "crop.png")

    def _earlier_crops(self, sources: Sequence[Source]) -> Iterator[Path]:
        """The names of the new crops are not known yet, so any that look like one may recur."""
        folders = {self.crops / source.name.parent for source in sources} if self.crops else set()
        files = (file for folder in folders for file in folder.glob("*.png"))
        return (file for file in files if _CROP_NAME.fullmatch(file.name))


def file_behind(output: Path) -> Path | None:
    """The file that is written, also through a link such as /dev/stdout. None for a stream."""
    with reporting_write_errors(output):
        if output.exists() and not output.is_file():
            return None
        return output.resolve() if output.is_symlink() else output


def drawing_path(drawings: Path, source: Source, played: bool = False) -> Path:
    """`drawings` itself if it names a file, or else the source's place in that folder.

    A `played` source is footage whatever its extension.
    """
    if _names_one_drawing(drawings):
        return drawings
    kept = (".mp4",) if played or is_footage(source.path) else _DRAWING_SUFFIXES
    # Added, not swapped, so that the drawings of a.tif and a.png stay apart.
    return drawings / f"{source.name}{'' if source.name.suffix.lower() in kept else kept[0]}"


def drawing_paths(
    drawings: Path | None, sources: Sequence[Source], played: bool = False
) -> Iterable[Path]:
    """The drawing of each source, once it is sure that `drawings` can hold them."""
    if drawings is None:
        return []
    if _names_one_drawing(drawings):
        if len(sources) > 1:
            raise FindlingError(
                f"{drawings} is one file, but there are {len(sources)} sources. "
                "Give --draw a folder."
            )
        if played or is_footage(sources[0].path):
            from findling.media.video_writer import check_video_name

            check_video_name(drawings)
        elif not is_picture(drawings):
            raise FindlingError(f"{sources[0].path} is one picture. End --draw in .png or .jpg.")
    return (drawing_path(drawings, source, played) for source in sources)


def crop_path(folder: Path, source: Source, frame: int | None, number: int, label: str) -> Path:
    """A class name can hold anything, so only its harmless characters reach the file's name."""
    harmless = re.sub(r"[^\w-]+", "_", label)[:40]
    stem = source.name if frame is None else f"{source.name}-{frame:06d}"
    return folder / f"{stem}-{number:03d}-{harmless}.png"


def _names_one_drawing(path: Path) -> bool:
    return (is_picture(path) or is_video(path)) and not path.is_dir()
