"""The one table from a method's name to its code, and the choice behind `auto`."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from findling.errors import FindlingError, unknown_name
from findling.neural.extra import HOW_TO_INSTALL, has_deep_extra

if TYPE_CHECKING:
    from findling.core.detector import Detector
    from findling.core.modelfile import StateDict
    from findling.core.settings import Settings
    from findling.data.dataset import Dataset
    from findling.runtime.job import Job

_CORE = {"dpm": "findling.dpm.method", "ism": "findling.ism.method"}
_DEEP = {
    name: f"findling.neural.methods:{name}"
    for name in ("finder", "ssd", "yolo2", "yolo1", "heatmap")
} | {"udn": "findling.workflow.udn"}
_IMPORTED = {"darknet": "findling.neural.darknet.method"}


class Method(Protocol):
    """What a method offers."""

    def parse_settings(self, values: Mapping[str, object]) -> "Settings": ...

    def train(self, data: "Dataset", settings: Any, job: "Job") -> "Detector": ...

    def restore(self, contents: "StateDict") -> "Detector": ...


class Choice(NamedTuple):
    method: str
    reason: str


def find_method(name: str) -> Method:
    homes = _CORE | _DEEP | _IMPORTED
    if name not in homes:
        raise unknown_name("method", name, ["auto", *_CORE, *_DEEP])
    return cast(Method, resolve_name(homes[name]))


def needs_pytorch(method: str) -> bool:
    """Whether training it does."""
    return method in _DEEP


def installed_methods() -> list[str]:
    """Those that can be trained here."""
    return [*_DEEP, *_CORE] if has_deep_extra() else [*_CORE]


def choose_method(settings: Mapping[str, object]) -> Choice:
    """What `auto` stands for: the default method, or the only one that has all the settings."""
    default = Choice("finder", "it learns the most from few pictures.")
    if not has_deep_extra():
        default = Choice(
            "dpm",
            "PyTorch is not installed. With it, a network would find far more of objects that "
            f"bend, turn or differ in colour. {HOW_TO_INSTALL}",
        )
    if all(_has_setting(default.method, name) for name in settings):
        return default
    owners = {name: [m for m in _CORE | _DEEP if _has_setting(m, name)] for name in settings}
    # Other names are for every model, or are misspelt. Parsing deals with both.
    owners = {name: methods for name, methods in owners.items() if methods}
    name = next((name for name in owners if default.method not in owners[name]), None)
    if name is None:
        return default
    suited = [method for method in owners[name] if all(method in own for own in owners.values())]
    if len(suited) == 1:
        return Choice(suited[0], f"no other method has {' and '.join(owners)} among its settings.")
    raise FindlingError(
        f"{name} is a setting of {', '.join(owners[name])}, and not of the default method, "
        f"{default.method}. Choose one with --method, or leave the setting out."
    )


def _has_setting(method: str, name: str) -> bool:
    return name in type(find_method(method).parse_settings({})).model_fields
