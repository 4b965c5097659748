"""Where a run over many sources writes, and the checks that come before any work."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from findling.core.errors import FindlingError
from findling.core.outputs import check_writable
from findling.data.writing import LabelOutput
from findling.media.sources import (
    PICTURE_SUFFIXES,
    VIDEO_SUFFIXES,
    Source,
    expand_sources,
    is_picture,
)
from findling.media.video import holds_frames, is_footage, is_video

_DRAWING_SUFFIXES = (".png", ".jpg", ".jpeg")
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
        if path and (path.is_file() or not path.exists()):
            return path.with_name(f"{path.name}.unfinished")
        return None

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

        def labels() -> Iterator[Path]:
            return chain(self.labels.targets(sources), filter(None, [self.counts]))

        def read() -> Iterator[Path]:
            return chain(inputs, (source.path for source in sources))

        _check_not_inputs(chain(self._earlier_crops(sources), filter(None, [self.journal])), read())
        drawings = drawing_paths(self.drawings, sources)
        check_outputs(labels(), drawings, read(), overwrite or resumed)
        if resumed and not overwrite:
            _check_new(labels())
        if self.crops:
            check_writable(self.crops / "crop.png")

    def _earlier_crops(self, sources: Sequence[Source]) -> Iterator[Path]:
        """The names of the new crops are not known yet, so any that look like one may recur."""
        folders = {self.crops / source.name.parent for source in sources} if self.crops else set()
        files = (file for folder in folders for file in folder.glob("*.png"))
        return (file for file in files if _CROP_NAME.fullmatch(file.name))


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


def check_outputs(
    labels: Iterable[Path], drawings: Iterable[Path], inputs: Iterable[Path], overwrite: bool
) -> None:
    """Fail now if a file could not be written, or if writing it would lose something."""
    labels, drawings, inputs = _Paths(labels), _Paths(drawings), _Paths(inputs)
    _check_distinct(chain(labels, drawings))
    _check_not_inputs(chain(labels, drawings), inputs)
    if not overwrite:
        _check_new(labels)
        if old := _Paths(filter(Path.is_file, drawings)):
            folders = [path.resolve() for path in inputs if path.is_dir()]
            _check_new(drawing for drawing in old if _may_be_original(drawing, folders))
    for target in {target.parent: target for target in chain(labels, drawings)}.values():
        check_writable(target)
    for target in filter(Path.is_dir, chain(labels, drawings)):
        check_writable(target)


def crop_path(folder: Path, source: Source, frame: int | None, number: int, label: str) -> Path:
    """A class name can hold anything, so only its harmless characters reach the file's name."""
    harmless = re.sub(r"[^\w-]+", "_", label)[:40]
    stem = source.name if frame is None else f"{source.name}-{frame:06d}"
    return folder / f"{stem}-{number:03d}-{harmless}.png"


class _Paths:
    """Kept as text, which takes far less memory."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._texts = [*map(str, paths)]

    def __len__(self) -> int:
        return len(self._texts)

    def __iter__(self) -> Iterator[Path]:
        return map(Path, self._texts)


def _check_new(targets: Iterable[Path]) -> None:
    if old := next(filter(Path.is_file, targets), None):
        raise FindlingError(f"{old} exists. Add --overwrite to replace it, or write elsewhere.")


def _may_be_original(drawing: Path, source_folders: Sequence[Path]) -> bool:
    """Whether a file that a drawing would replace is perhaps no earlier drawing."""
    if is_video(drawing):
        from findling.media.video_writer import is_our_video

        return not is_our_video(drawing)
    return any(map(drawing.resolve().is_relative_to, source_folders))


def _names_one_drawing(path: Path) -> bool:
    return (is_picture(path) or is_video(path)) and not path.is_dir()


def _check_distinct(targets: Iterable[Path]) -> None:
    seen = set()
    for target in targets:
        if (place := str(target.resolve())) in seen:
            raise FindlingError(
                f"Two results would be written to {target}. Rename one picture or one output."
            )
        seen.add(place)


def _check_not_inputs(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """By identity on disk, which sees through links and file systems that ignore case."""
    if existing := {_identity(target): str(target) for target in targets if target.is_file()}:
        for path in filter(Path.is_file, inputs):
            if target := existing.get(_identity(path)):
                check_writable(Path(target), [path])


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
