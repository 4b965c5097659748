"""Typed settings: defaults, then a TOML file, then `--set` or keyword arguments."""

import json
import logging
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from findling.errors import FindlingError, unknown_name

log = logging.getLogger(__name__)

MAX_FILE_CHARACTERS = 2**16

# Not 1,000, which may be a thousand.
_DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d*,\d+")
_TYPED = re.compile(
    r"\s*+(?P<key>[A-Za-z][\w-]*+)(?:\s*+[=:;,]|\t|\s++(?=(?:[-+\d.,]++|true|false)\s*$))(?P<value>.+)"
)


class Settings(BaseModel):
    """The base of each method's own small settings class."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Check `values`, converting those that were typed as text."""
        for key in values:
            if key not in cls.model_fields:
                raise unknown_name("setting", key, cls.model_fields)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            if not problem["loc"]:
                raise FindlingError(
                    f"The settings do not fit together: {problem['msg']}."
                ) from error
            key = next((key for key in values if key == problem["loc"][0]), str(problem["loc"][0]))
            given = values.get(key)
            if problem["type"] == "float_parsing" and _DECIMAL_COMMA.fullmatch(str(given)):
                return cls.parse({**values, key: str(given).replace(",", ".")})
            where = f" in {key.file}" if isinstance(key, _KeyInFile) else ""
            raise FindlingError(f"Setting {key}={given}{where}: {problem['msg']}.") from error

    def as_used(self) -> dict[str, Any]:
        """The values that a model stores."""
        return self.model_dump()

    def ignored(self) -> dict[str, str]:
        """The settings that were given but can have no effect, each with the reason."""
        return {}

    def refuse_ignored(self) -> None:
        """Raise if a setting that was given can have no effect."""
        for name, reason in self.ignored().items():
            raise FindlingError(f"The setting {name} would have no effect: {reason}. Leave it out.")


class _KeyInFile(str):
    """A key that names its file when a message quotes it, however far it has been passed."""

    file: Path

    def __repr__(self) -> str:
        return f"{super().__repr__()} in {self.file}"


def gather(config: Path | None, assignments: Iterable[str] = ()) -> dict[str, object]:
    """The values of a TOML file, overridden by `KEY=VALUE` assignments."""
    values: dict[str, object] = {}
    if config is not None:
        for key, value in _read(config).items():
            name = _KeyInFile(_spelling(key))
            name.file = config
            if name in values:
                raise FindlingError(f"{config} gives {name} twice. Remove one.")
            values[name] = value
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise FindlingError(f"--set {assignment}: write it as KEY=VALUE.")
        values.pop(_spelling(key), None)
        values[_spelling(key)] = value.strip()
    return values


def _spelling(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _read(config: Path) -> dict[str, object]:
    try:
        with config.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_CHARACTERS + 1)
        if len(text) > MAX_FILE_CHARACTERS:
            raise FindlingError(
                f"{config} is over the limit of 64 KiB for settings. Check the path."
            )
        lines = _without_title(text.splitlines(), config)
        return tomllib.loads("".join(f"{_as_toml(line)}\n" for line in lines))
    except OSError as error:
        raise FindlingError(f"Cannot read {config}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise FindlingError(
            f"{config} is not UTF-8 TOML: {error}. Write one `key = value` a line."
        ) from error


def _without_title(lines: list[str], config: Path) -> list[str]:
    """The lines, with any words above the first setting blanked so that line numbers stay."""
    first = next((at for at, line in enumerate(lines) if "=" in line or _TYPED.fullmatch(line)), 0)
    for at, line in enumerate(lines[:first]):
        if line.strip()[:1].isalnum():
            log.warning("%s, line %d: %r is taken as a title.", config, at + 1, line.strip())
            lines[at] = ""
    return lines


def _as_toml(line: str) -> str:
    """A setting as people type it. What is no TOML value is text, as it would be after `--set`."""
    if not (typed := _TYPED.fullmatch(line)):
        return line
    key, value = typed["key"], typed["value"].strip()
    if value.startswith(("'", '"', "[", "{")):
        return f"{key} = {value}"
    bare = value.partition("#")[0].strip()
    try:
        tomllib.loads(setting := f"{key} = {bare.lower()}")
    except tomllib.TOMLDecodeError:
        return f"{key} = {json.dumps(bare, ensure_ascii=False)}"
    return setting
