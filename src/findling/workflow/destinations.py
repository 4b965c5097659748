"""Where a run over many pictures writes, and the checks that come before any work."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from findling.core.errors import FindlingError
from findling.core.outputs import check_writable
from findling.data.writing import LabelOutput
from findling.media.sources import Source, is_picture

_DRAWING_SUFFIXES = (".png", ".jpg", ".jpeg")
_CROP_NAME = re.compile(r".+-\d{3,}-[\w-]*\.png")


@dataclass(frozen=True)
class Destinations:
    """The outputs of `detect`.

    Attributes:
        drawings: a folder, or a picture file where there is one source.
        counts: a CSV file.
        crops: a folder.
    """

    labels: LabelOutput
    drawings: Path | None = None
    counts: Path | None = None
    crops: Path | None = None

    @property
    def picture_folders(self) -> list[Path]:
        return [folder for folder in (self.drawings, self.crops) if folder]

    def drawing_of(self, source: Source) -> Path | None:
        if self.drawings is None or self._draws_one_file:
            return self.drawings
        # Added, not swapped, so that the drawings of a.tif and a.png stay apart.
        suffix = "" if source.name.suffix.lower() in _DRAWING_SUFFIXES else ".png"
        return self.drawings / f"{source.name}{suffix}"

    def check(self, sources: Sequence[Source], inputs: Sequence[Path], overwrite: bool) -> None:
        """Fail now if a file could not be written, or if writing it would lose something.

        `inputs` are all the files and folders that the user named for reading.
        """
        if self._draws_one_file and len(sources) > 1:
            raise FindlingError(
                f"{self.drawings} is one file, but there are {len(sources)} pictures. "
                "Give --draw a folder."
            )
        labels = [*self.labels.targets(sources), *filter(None, [self.counts])]
        drawings = list(filter(None, map(self.drawing_of, sources)))
        targets = labels + drawings
        _check_distinct(targets)
        _check_not_inputs(
            [*targets, *self._earlier_crops(sources)], [*inputs, *(s.path for s in sources)]
        )
        # A picture inside a source folder may be an original rather than an earlier drawing.
        folders = [path.resolve() for path in inputs if path.is_dir()]
        among_sources = [d for d in drawings if any(map(d.resolve().is_relative_to, folders))]
        if not overwrite and (old := next(filter(Path.is_file, labels + among_sources), None)):
            raise FindlingError(f"{old} exists. Add --overwrite to replace it, or write elsewhere.")
        if self.crops:
            targets.append(self.crops / "crop.png")
        for target in {target.parent: target for target in targets}.values():
            check_writable(target)
        for target in filter(Path.is_dir, targets):
            check_writable(target)

    @property
    def _draws_one_file(self) -> bool:
        return (
            self.drawings is not None and is_picture(self.drawings) and not self.drawings.is_dir()
        )

    def _earlier_crops(self, sources: Sequence[Source]) -> list[Path]:
        """The names of the new crops are not known yet, so any that look like one may recur."""
        folders = {self.crops / source.name.parent for source in sources} if self.crops else set()
        files = (file for folder in folders for file in folder.glob("*.png"))
        return [file for file in files if _CROP_NAME.fullmatch(file.name)]


def crop_path(folder: Path, source: Source, number: int, label: str) -> Path:
    """A class name can hold anything, so only its harmless characters reach the file's name."""
    harmless = re.sub(r"[^\w-]+", "_", label)[:40]
    return folder / f"{source.name}-{number:03d}-{harmless}.png"


def _check_distinct(targets: Iterable[Path]) -> None:
    seen = set()
    for target in targets:
        if (place := target.resolve()) in seen:
            raise FindlingError(
                f"Two results would be written to {target}. Rename one picture or one output."
            )
        seen.add(place)


def _check_not_inputs(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """By identity on disk, which sees through links and file systems that ignore case."""
    if existing := {_identity(target): target for target in targets if target.is_file()}:
        for path in filter(Path.is_file, inputs):
            if target := existing.get(_identity(path)):
                check_writable(target, [path])


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
