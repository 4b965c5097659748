"""Where work runs: on this machine's threads, or on the workers of a cluster."""

import re
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec

from findling.errors import FindlingError
from findling.runtime.parallel.local import LOCAL
from findling.runtime.parallel.local import Pool as Pool


def open_pool(address: str | None) -> AbstractContextManager[Pool]:
    """The cluster of the Dask scheduler at `address`, which connects on entry, or this machine."""
    if address is None:
        return nullcontext(LOCAL)
    if find_spec("distributed") is None:
        raise FindlingError(
            "A cluster needs Dask. Run `pip install '.[cluster]'` in Findling's folder."
        )
    if not re.fullmatch(r".*[^:/]:\d+", str(address)):
        raise FindlingError(
            f"{address!r} is not a scheduler's address: it needs a host and a port. Give one as in "
            "tcp://HOST:8786."
        )
    from findling.runtime.cluster.pool import connect

    return connect(address)
