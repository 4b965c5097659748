"""Making sure, before any work, that many outputs can be written and will destroy nothing."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from findling.core.errors import FindlingError
from findling.core.outputs import check_writable
from findling.media.video import is_video


def check_outputs(
    labels: Iterable[Path], drawings: Iterable[Path], inputs: Iterable[Path], overwrite: bool
) -> None:
    """Fail now if a file could not be written, or if writing it would lose something."""
    labels, drawings, inputs = _Paths(labels), _Paths(drawings), _Paths(inputs)
    _check_distinct(chain(labels, drawings))
    check_not_inputs(chain(labels, drawings), inputs)
    if not overwrite:
        check_new(labels)
        if old := _Paths(filter(Path.is_file, drawings)):
            folders = [path.resolve() for path in inputs if path.is_dir()]
            check_new(drawing for drawing in old if _may_be_original(drawing, folders))
    for target in {target.parent: target for target in chain(labels, drawings)}.values():
        check_writable(target)
    for target in filter(Path.is_dir, chain(labels, drawings)):
        check_writable(target)


def check_new(targets: Iterable[Path]) -> None:
    if old := next(filter(Path.is_file, targets), None):
        raise FindlingError(f"{old} exists. Add --overwrite to replace it, or write elsewhere.")


def check_not_inputs(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """By identity on disk, which sees through links and file systems that ignore case."""
    if existing := {_identity(target): str(target) for target in targets if target.is_file()}:
        for path in filter(Path.is_file, inputs):
            if target := existing.get(_identity(path)):
                check_writable(Path(target), [path])


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_distinct(targets: Iterable[Path]) -> None:
    seen = set()
    for target in targets:
        if (place := str(target.resolve())) in seen:
            raise FindlingError(
                f"Two results would be written to {target}. Rename one picture or one output."
            )
        seen.add(place)


def _may_be_original(drawing: Path, source_folders: Sequence[Path]) -> bool:
    """Whether a file that a drawing would replace is perhaps no earlier drawing."""
    if is_video(drawing):
        from findling.media.video_writer import is_our_video

        return not is_our_video(drawing)
    return any(map(drawing.resolve().is_relative_to, source_folders))


class _Paths:
    """Kept as text, which takes far less memory."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._texts = [*map(str, paths)]

    def __len__(self) -> int:
        return len(self._texts)

    def __iter__(self) -> Iterator[Path]:
        return map(Path, self._texts)
