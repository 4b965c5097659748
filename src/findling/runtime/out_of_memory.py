"""One error for the many ways in which libraries say that the memory has run out."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from findling.errors import FindlingError

# PyTorch, ONNX Runtime and the loader raise no `MemoryError`, and are known only by their words.
_SYMPTOMS = re.compile(
    r"out of memory|not enough memory|(can't|cannot|failed to) allocate memory|bad.alloc"
    r"|can't start new thread|failed to map segment|ALLOC_FAILED",
    re.IGNORECASE,
)


@contextmanager
def reporting_out_of_memory(remedy: str) -> Iterator[None]:
    """Turn any lack of memory into a `FindlingError` that ends with `remedy`."""
    try:
        yield
    except FindlingError:
        raise
    except Exception as error:
        if not (isinstance(error, MemoryError) or _SYMPTOMS.search(str(error))):
            raise
        raise FindlingError(f"The memory ran out. {remedy}") from error
