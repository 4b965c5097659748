"""Where work runs: on this machine's threads, or on the workers of a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from findling.errors import FindlingError
from findling.runtime.parallel.local import LOCAL
from findling.runtime.parallel.local import Pool as Pool


@contextmanager
def open_pool(address: str | None) -> Iterator[Pool]:
    """The cluster of the Dask scheduler at `address`, or else this machine."""
    if address is None:
        yield LOCAL
        return
    if find_spec("distributed") is None:
        raise FindlingError("A cluster needs Dask. Run: pip install 'findling[cluster]'")
    from findling.runtime.cluster.pool import connect

    with connect(address) as cluster:
        yield cluster
