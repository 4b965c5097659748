"""Choosing the format of an output, and knowing its files before any is written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from findling.core.errors import FindlingError, unknown_name
from findling.data.results import Result
from findling.media.sources import Source

_MODULES = {"coco": "coco", "voc": "voc", "yolo": "yolo", "csv": "spreadsheet"}
_ONE_FILE_FORMATS = {".json": "coco", ".csv": "csv"}


@dataclass(frozen=True)
class LabelOutput:
    """A file, a folder with a file for each picture, or standard output where `path` is None."""

    path: Path | None
    format: str

    @staticmethod
    def choose(path: Path | None, name: str | None) -> "LabelOutput":
        """In the format named, or else in the one that the extension implies."""
        implied = _ONE_FILE_FORMATS.get(path.suffix.lower()) if path else "csv"
        chosen = name.lower() if name else implied
        if chosen is None:
            raise FindlingError(
                f"{path} does not say which format to write. End it in "
                f"{' or '.join(_ONE_FILE_FORMATS)}, or add --to with one of: {', '.join(_MODULES)}."
            )
        if chosen not in _MODULES:
            raise unknown_name("format", chosen, _MODULES)
        output = LabelOutput(path, chosen)
        if output.is_folder and (
            path is None or path.suffix.lower() in (".xml", ".txt") or implied
        ):
            raise FindlingError(f"{chosen} has a file for each picture. Name a folder with -o.")
        if path and implied and implied != chosen:
            raise FindlingError(f"{path} is named as {implied}, but --to is {chosen}. Change one.")
        return output

    @property
    def is_folder(self) -> bool:
        return self.format not in _ONE_FILE_FORMATS.values()

    def targets(self, sources: Iterable[Source]) -> list[Path]:
        """Every file that `write` will make."""
        if self.is_folder:
            return list(self._module.targets(sources, self.path))
        return [self.path] if self.path else []

    def write(self, results: Iterable[Result], classes: Sequence[str]) -> None:
        self._module.write(results, classes, self.path)

    @property
    def _module(self) -> ModuleType:
        return import_module(f"findling.data.{_MODULES[self.format]}")
