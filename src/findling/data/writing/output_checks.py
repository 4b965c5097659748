"""Making sure, before any work, that many outputs can be written and will destroy nothing."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, filterfalse
from pathlib import Path

from findling.core.outputs import LABELS, OutputKind, check_not_inputs, check_writable, claim
from findling.errors import FindlingError
from findling.media.pictures.writing import DRAWING
from findling.media.video.footage import is_video


def check_outputs(
    labels: Iterable[Path],
    drawings: Iterable[Path],
    inputs: Iterable[Path],
    overwrite: bool,
    is_exempt: Callable[[Path], bool] = lambda path: False,
) -> None:
    """`check_output` for many files. The caller claims or keeps the labels that are exempt."""
    labels, drawings = _Paths(labels), _Paths(drawings)
    _check_distinct(chain(labels, drawings))
    check_not_inputs(chain(labels, drawings), inputs)
    for target in filterfalse(is_exempt, labels):
        claim(target, LABELS, overwrite)
    for target in drawings:
        claim(target, _kind_of_drawing(target), overwrite)
    for target in {target.parent: target for target in chain(labels, drawings)}.values():
        check_writable(target)
    for target in filter(Path.is_dir, chain(labels, drawings)):
        check_writable(target)


def _check_distinct(targets: Iterable[Path]) -> None:
    seen = set()
    for target in targets:
        if (place := str(target.resolve())) in seen:
            raise FindlingError(
                f"Two results would be written to {target}. Rename one picture or one output."
            )
        seen.add(place)


def _kind_of_drawing(path: Path) -> OutputKind:
    if not is_video(path):
        return DRAWING
    from findling.media.video.writing import VIDEO

    return VIDEO


class _Paths:
    """Many paths, kept as text, which takes far less memory."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._texts = [*map(str, paths)]

    def __iter__(self) -> Iterator[Path]:
        return map(Path, self._texts)
