"""Opening the model that a command names."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from findling.workflow.model.model import Model


def load_model(path: Path, config: Path | None, assignments: Sequence[str]) -> "Model":
    from findling.workflow.model.loading import load

    if config is None and not assignments:
        return load(path)  # Without settings there is no need to wait for pydantic.
    from findling.core.settings import gather

    return load(path, **gather(config, assignments))
