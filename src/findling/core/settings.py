"""Typed settings: defaults, then a TOML file, then `--set` or keyword arguments."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from findling.core.errors import FindlingError, unknown_name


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
            given = f"{problem['loc'][0]}={problem['input']}"
            raise FindlingError(f"Setting {given}: {problem['msg']}.") from error


def gather(config: Path | None, assignments: Iterable[str] = ()) -> dict[str, object]:
    """The values of a TOML file, overridden by `KEY=VALUE` assignments."""
    values: dict[str, object] = {}
    if config is not None:
        try:
            values |= tomllib.loads(config.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise FindlingError(f"Cannot read {config}: {error.strerror}.") from error
        except ValueError as error:
            raise FindlingError(
                f"{config} is not UTF-8 TOML: {error}. Write one `key = value` a line."
            ) from error
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise FindlingError(f"--set {assignment}: write it as KEY=VALUE.")
        values[key.strip()] = value.strip()
    return values
