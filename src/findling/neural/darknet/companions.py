"""The files that go with a cfg or a weights file."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from findling.data.formats.yolo_config import read_names
from findling.errors import FindlingError


def find_weights(cfg: Path) -> Path:
    beside = _beside(cfg, ".weights")
    for path in beside:
        if path.stem == cfg.stem:
            return path
    others = f" Beside it are {_listing(beside)}." if beside else ""
    raise FindlingError(
        f"There is no {cfg.stem}.weights beside {cfg}.{others} Name one with --set weights=FILE."
    )


def find_cfg(weights: Path) -> Path:
    """Training x.cfg writes x_best.weights, x_10000.weights and the like."""
    by_stem = {path.stem: path for path in _beside(weights, ".cfg")}
    for stem in (weights.stem, weights.stem.rpartition("_")[0]):
        if stem in by_stem:
            return by_stem[stem]
    raise FindlingError(
        f"There is no {weights.stem}.cfg beside {weights}. Name one with --set cfg=FILE."
    )


def class_names(
    given: Path | Sequence[str] | None, count: int, cfg: Path, weights: Path
) -> tuple[str, ...]:
    given = _find_names(count, cfg, weights) if given is None else given
    if given is None:
        return tuple(map(str, range(count)))
    source = given if isinstance(given, Path) else "The setting `names`"
    names = tuple(read_names(given).values() if isinstance(given, Path) else given)
    if len(names) != count:
        raise FindlingError(
            f"{source} has {len(names)} names, but {cfg} has {count} classes. "
            "Give a file with one name a line, with --set names=FILE."
        )
    # Classes match by name, so blank and repeated ones take their number.
    uses = Counter(names)
    return tuple(
        name if name and uses[name] == 1 else f"{name} {number}".strip()
        for number, name in enumerate(names)
    )


def _find_names(count: int, cfg: Path, weights: Path) -> Path | None:
    """The file of the same name, or else the only one beside them that can be meant."""
    beside = list(dict.fromkeys(_beside(weights, ".names") + _beside(cfg, ".names")))
    for path in beside:
        if path.stem in (weights.stem, cfg.stem):
            return path
    if len(beside) < 2:
        return next(iter(beside), None)
    fitting = {tuple(names.values()): p for p in beside if len(names := read_names(p)) == count}
    if len(fitting) != 1:
        raise FindlingError(
            f"{len(fitting) or 'None'} of {_listing(beside)} have the {count} classes of {cfg}. "
            "Name the right file with --set names=FILE."
        )
    return fitting.popitem()[1]


def _beside(path: Path, suffix: str) -> list[Path]:
    """Hidden files, such as those that macOS leaves in archives, do not count."""
    found = (item for item in path.parent.glob("[!.]*") if item.suffix.lower() == suffix)
    return sorted(filter(Path.is_file, found))


def _listing(paths: Sequence[Path]) -> str:
    return ", ".join(path.name for path in paths[:8]) + (" and more" if paths[8:] else "")
