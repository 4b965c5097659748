"""The one table from a method's name to its module."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

from findling.core.errors import unknown_name

if TYPE_CHECKING:
    from findling.core.detector import Detector
    from findling.core.modelfile import Contents
    from findling.core.settings import Settings
    from findling.data.dataset import Dataset
    from findling.runtime.job import Job

_MODULES = {"dpm": "findling.dpm.method"}


class Method(Protocol):
    """What a method's module offers."""

    def parse_settings(self, values: Mapping[str, object]) -> "Settings": ...

    def train(self, data: "Dataset", settings: Any, job: "Job") -> "Detector": ...

    def restore(self, contents: "Contents") -> "Detector": ...


def find_method(name: str) -> Method:
    if name not in _MODULES:
        raise unknown_name("method", name, ["auto", *_MODULES])
    return cast(Method, import_module(_MODULES[name]))
