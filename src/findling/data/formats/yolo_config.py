"""What describes YOLO's label files: `data.yaml`, and lists of class names."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from findling.data.parsing.json_xml import parsing
from findling.data.parsing.text import opening, read_bytes, read_text
from findling.data.reading.diagnostics import MALFORMED, malformed
from findling.data.reading.locate_images import ImageLocator
from findling.data.splits import split_named
from findling.errors import FindlingError

MAX_YAML_BYTES = 2**20

_NAMES_KEY = re.compile(rb"""^[^\w\n]*names["']?\s*:""", re.MULTILINE | re.IGNORECASE)
_NAMING_FILE = re.compile(
    r"(_?classes|class_?names|labels)\.txt|_darknet\.labels|[^.].*\.(names|ya?ml)", re.IGNORECASE
)
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_PLACELESS_KEYS = ("names", "nc", "path", "channels", "task", "download", "masks_dir")


class Config(NamedTuple):
    """A `data.yaml`.

    Attributes:
        base: its `path:`, from which the splits' places are reckoned.
        splits: (split, place) for each folder of pictures, or list of them.
        other_places: the same for the other keys, whose values may or may not be places.
        keypoints: whether long rows are a box and its keypoints, or None where it does not say.
    """

    path: Path
    names: dict[int, str]
    base: str
    splits: list[tuple[str | None, str]]
    other_places: list[tuple[str | None, str]]
    keypoints: bool | None


def is_config(path: Path, start: bytes) -> bool:
    return _is_yaml(path) and bool(_NAMES_KEY.search(start))


def _is_yaml(path: Path) -> bool:
    return path.name.lower().endswith((".yaml", ".yml"))


def read_config(path: Path) -> Config:
    with parsing(path, "YAML", yaml.YAMLError):
        # Every value stays text: a class named `no` or `010` keeps its name, and tags do nothing.
        document = yaml.load(read_bytes(path, limit=MAX_YAML_BYTES), yaml.BaseLoader)
    place = "names"
    try:
        fields = {key.lower(): value for key, value in document.items()}
        names = {key: name for key, name in _names(fields["names"], path).items() if name}
        splits, others = [], []
        for place, value in document.items():
            split, values = split_named(place), value if isinstance(value, list) else [value]
            if place.lower() in _SPLIT_KEYS:
                splits += [(split, at) for at in _given(values)]
            elif place.lower() not in _PLACELESS_KEYS:
                others += [(split, at) for at in _given(v for v in values if isinstance(v, str))]
        place = "path"
        base = fields.get(place, "").strip()
        return Config(path, names, base, splits, others, _says_keypoints(fields))
    except MALFORMED as error:
        raise malformed(path, f"`{place}:`", error) from error


def _given(values: Iterable[str]) -> list[str]:
    return [value for value in map(str.strip, values) if value not in ("", "null", "~")]


def _says_keypoints(fields: dict[str, Any]) -> bool | None:
    if fields.get("kpt_shape") or fields.get("task") == "pose":
        return True
    return False if fields.get("task") in ("segment", "obb") else None


def _names(value: Any, path: Path) -> dict[int, str]:
    if isinstance(value, dict):
        return {int(key): name.strip() for key, name in value.items()}
    if isinstance(value, list):
        return dict(enumerate(map(str.strip, value)))
    if value.endswith((".txt", ".names")):
        return _listed_names(path.parent / value)
    raise ValueError(f"{value!r:.40} is not a list such as [cat, dog]")


def describes_folder(path: Path) -> bool:
    """Whether naming this file means all the labels around it."""
    return bool(_NAMING_FILE.fullmatch(path.name)) or path.suffix.lower() == ".data"


def _is_names_file(path: Path) -> bool:
    return bool(_NAMING_FILE.fullmatch(path.name)) and not _is_yaml(path)


def names_file(start: Path, locator: ImageLocator) -> Path | None:
    """The nearest list of class names in a folder, or above it within the data set."""
    if _is_names_file(locator.path):
        return locator.path
    # Exporters keep the names one folder above a split's own.
    highest = locator.top.parent if split_named(locator.top.name) else locator.top
    for folder in (start, *start.parents):
        listing = sorted(filter(_NAMING_FILE.fullmatch, os.listdir(folder)))  # noqa: PTH208
        files = (folder / name for name in listing)
        found = [file for file in files if _is_names_file(file) or is_config(file, opening(file))]
        if len({_in_order(read_names(file)) for file in found}) > 1:
            raise FindlingError(
                f"{' and '.join(map(str, found))} list different classes. Name the one to use."
            )
        if found or folder == highest:
            return max(found, key=_is_yaml, default=None)
    return None


def _in_order(names: dict[int, str]) -> tuple[str, ...]:
    return tuple(name for _, name in sorted(names.items()) if name)


def read_names(path: Path) -> dict[int, str]:
    return read_config(path).names if _is_yaml(path) else _listed_names(path)


def says_keypoints(names_file: Path | None) -> bool | None:
    return read_config(names_file).keypoints if names_file and _is_yaml(names_file) else None


def _listed_names(path: Path) -> dict[int, str]:
    """A name on each line. A blank line before or within the list is an empty name."""
    return dict(enumerate(map(str.strip, read_text(path).rstrip().splitlines())))
