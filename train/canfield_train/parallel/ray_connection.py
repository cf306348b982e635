"""Joining a Ray cluster. We never start one."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress

import ray

from canfield_env.errors import CanfieldError
from canfield_train.parallel import RAY_ADDRESS

_ANSWER_SECONDS = 5
_CLIENT_TRIES = 4
_ADVICE = "Start one with `ray start --head`, or use --workers for this machine alone"


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Be a driver of the cluster at `address`, or for `auto` of the one that Ray finds."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto":
        _check_reachable(address)
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints its notices among our results
        stack.callback(ray.shutdown)
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            _init(address)
        except Exception as error:  # Ray raises the base class too
            if address == "auto" and isinstance(error, ConnectionError):
                raise CanfieldError(f"no Ray cluster is running here. {_ADVICE}") from None
            cause = str(error).strip().rpartition("\n")[2]  # a server sends its whole traceback
            raise CanfieldError(f"cannot join the Ray cluster at {address}: {cause}") from None
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own in place
        yield


def _init(address: str) -> None:
    """Ray Client's server forks for each driver, and now and then the fork dies (ray#63202)."""
    for _ in range(_CLIENT_TRIES - 1):
        with suppress(ConnectionAbortedError):
            ray.init(address, logging_level=logging.ERROR)
            return
    ray.init(address, logging_level=logging.ERROR)


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    parts = RAY_ADDRESS.fullmatch(address)
    if parts is None:
        raise CanfieldError(f"{address!r:.60} is not the address of a Ray cluster. {_ADVICE}")
    try:
        place = parts["host"].strip("[]"), int(parts["port"])
        socket.create_connection(place, _ANSWER_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise CanfieldError(
            f"cannot reach a Ray cluster at {address}: {getattr(error, 'strerror', None) or error}"
        ) from None
