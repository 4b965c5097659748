"""Connecting to a Dask scheduler, with a message for every way in which an address can be wrong."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

from distributed import Client, Security, rpc
from distributed.utils import LoopRunner

from findling.errors import FindlingError

_silenced = WeakSet[threading.Thread]()


@contextmanager
def open_client(address: str, seconds: float) -> Iterator[Any]:
    """A Dask client, after waiting up to so many `seconds` for the scheduler."""
    try:
        role = LoopRunner().run_sync(_role, address, seconds)  # type: ignore[no-untyped-call]
        if role != "Scheduler":
            raise ValueError("a worker answers there")
        client = Client(  # type: ignore[no-untyped-call]
            address, timeout=seconds, set_as_default=False
        )
    except ValueError as error:
        raise FindlingError(
            f"{address!r} is not a scheduler's address: {error}. Give one as in tcp://HOST:8786."
        ) from error
    except (OSError, MemoryError) as error:  # Another server's reply is read as a vast length.
        raise FindlingError(
            f"No Dask scheduler answers at {address}. Check the address, or start one there with "
            "`dask scheduler`."
        ) from error
    except (TypeError, RuntimeError) as error:  # As for tls:// without certificates.
        raise FindlingError(f"Dask's configuration does not suit {address}: {error}") from error
    try:
        client.sync(_silence_this_thread)  # type: ignore[no-untyped-call]
        yield client
    finally:
        with suppress(RuntimeError):  # Dask's, if closing meets its own attempt to reconnect.
            client.close()  # type: ignore[no-untyped-call]


async def _role(address: str, seconds: float) -> object:
    """What answers at the address. A `Client` would wait for ever on a silent port."""
    await _silence_this_thread()
    secure = Security().get_connection_args("client")  # type: ignore[no-untyped-call]
    peer = rpc(address, timeout=seconds, connection_args=secure)  # type: ignore[no-untyped-call]
    async with peer, asyncio.timeout(seconds):
        return (await peer.identity())["type"]


async def _silence_this_thread() -> None:
    """Drop the tracebacks that Dask's thread logs for a lost scheduler. Our message is enough.

    Which library notices first, and whether before the client is closed, is a matter of timing.
    """
    _silenced.add(threading.current_thread())
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in ("asyncio", "distributed", "tornado"):
            logging.getLogger(name).addFilter(_is_not_silenced)  # Only the first call adds it.


def _is_not_silenced(_: logging.LogRecord) -> bool:
    return threading.current_thread() not in _silenced
