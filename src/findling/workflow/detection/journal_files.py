"""The files of journals. Each run takes a name that is free, so it harms no other run or file."""

import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO


def create(first: Path) -> tuple[Path, BinaryIO]:
    """At `first`, or else at that name with -2, -3 and so on."""
    path, numbers = first, count(2)
    while True:
        with suppress(FileExistsError):
            return path, path.open("x+b")
        path = first.with_name(f"{first.name}-{next(numbers)}")


def existing(first: Path) -> dict[Path, dict[str, Any]]:
    """The first record of each journal that `create` has made there, the longest journal first."""
    name, found = re.compile(re.escape(first.name) + r"(-\d+)?"), []
    for path in first.parent.glob("*.unfinished*"):
        if name.fullmatch(path.name) and path.is_file():
            with suppress(OSError), path.open("rb") as file:  # Its run may have just ended.
                if record := next(records(file), None):
                    found.append((-path.stat().st_size, path, record))
    return {path: record for _, path, record in sorted(found)}


def line(record: Mapping[str, object]) -> bytes:
    text = json.dumps(record).encode() + b"\n"
    return b"%08x %b" % (zlib.crc32(text), text)


def records(file: BinaryIO) -> Iterator[dict[str, Any]]:
    """Up to the first damaged line."""
    for stored in file:
        checksum, _, text = stored.partition(b" ")
        if not text or checksum != b"%08x" % zlib.crc32(text):
            return
        yield json.loads(text)
