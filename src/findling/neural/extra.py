"""Whether the libraries that train networks are installed."""

from importlib.util import find_spec

from findling.errors import FindlingError

HOW_TO_INSTALL = "Run `pip install '.[deep]'` in Findling's folder, or `pip install torch timm`."


def has_deep_extra() -> bool:
    return all(map(find_spec, ("torch", "timm")))


def require_deep_extra(method: str) -> None:
    if not has_deep_extra():
        raise FindlingError(f"Training {method} needs PyTorch and timm. {HOW_TO_INSTALL}")
