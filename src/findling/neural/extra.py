"""Whether the libraries that train networks are installed."""

from importlib.util import find_spec

HOW_TO_INSTALL = "Run `pip install '.[deep]'` in Findling's folder."


def has_deep_extra() -> bool:
    return all(map(find_spec, ("torch", "timm", "platformdirs")))
