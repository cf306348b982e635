"""Starting a Ray instance that talks to no other machine, or joining a cluster."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout, suppress
from typing import Any
from unittest.mock import patch

from canfield_env.errors import CanfieldError
from canfield_train.parallel import LOCAL_RAY, RAY_ADDRESS

_ANSWER_SECONDS = 5
_CLIENT_TRIES = 4


def prepare(address: str) -> None:
    """What must come before Ray is imported, as that reads the environment."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == LOCAL_RAY:
        # Despite its name, this keeps an instance on the loopback interface under Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"


def without_api_server() -> AbstractContextManager[Any]:
    """Leave out the process behind Ray's dashboard.

    Ray has no switch for it: with the dashboard and the usage statistics both off, that process
    still starts, and asks the metadata addresses of three cloud providers where it is running.
    """
    return patch("ray._private.node.Node.start_api_server")


@contextmanager
def connected(address: str, local_cpus: int) -> Iterator[None]:
    """Be Ray's driver for this block. A local instance ends with it, or with this process."""
    import ray

    options: dict[str, Any] = {"logging_level": logging.ERROR}
    with ExitStack() as stack:
        if address == LOCAL_RAY:
            options |= {"num_cpus": local_cpus, "include_dashboard": False}
            stack.enter_context(without_api_server())
        else:
            _check_reachable(address)
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints its notices among our results
        stack.callback(ray.shutdown)
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            _init(address, options)
        except Exception as error:  # Ray raises the base class too
            what = "start Ray" if address == LOCAL_RAY else f"join the Ray cluster at {address}"
            cause = str(error).strip().rpartition("\n")[2]  # a server sends its whole traceback
            raise CanfieldError(f"cannot {what}: {cause}") from None
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own in place
        yield


def _init(address: str, options: dict[str, Any]) -> None:
    """Ray Client's server forks for each driver, and now and then the fork dies (ray#63202)."""
    import ray

    for _ in range(_CLIENT_TRIES - 1):
        with suppress(ConnectionAbortedError):
            ray.init(address, **options)
            return
    ray.init(address, **options)


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    parts = RAY_ADDRESS.fullmatch(address)
    if parts is None:
        return
    try:
        place = parts["host"].strip("[]"), int(parts["port"])
        socket.create_connection(place, _ANSWER_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise CanfieldError(
            f"cannot reach a Ray cluster at {address}: {getattr(error, 'strerror', None) or error}"
        ) from None
