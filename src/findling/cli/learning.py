"""What the commands that train have in common."""

import inspect
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from findling.core.outputs import check_not_inputs
from findling.errors import FindlingError

_EXIT_SECONDS = 0.5


def budget_start() -> float:
    """When a command's budget starts: with Python itself, and earlier by the time to exit."""
    return time.monotonic() - time.process_time() - _EXIT_SECONDS


def settings_for(
    function: Callable[..., object],
    config: Path | None,
    assignments: Sequence[str],
    *outputs: Path | None,
) -> dict[str, Any]:
    """The settings of --config and --set, to be given to `function` as keywords."""
    from findling.core.settings import gather

    check_not_inputs(filter(None, outputs), filter(None, [config]))
    settings = gather(config, assignments)
    if taken := [name for name in settings if name in inspect.signature(function).parameters]:
        raise FindlingError(
            f"Unknown setting {taken[0]!r}. Leave it out, or see --help for an option like it."
        )
    return settings
