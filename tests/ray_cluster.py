"""A real Ray cluster on the loopback interface."""

import json
import os
import secrets
import signal
import subprocess
import sys
from contextlib import suppress

from processes import can_mount, descendants, free_port, is_running, with_mount

# Starts a node for each line of options, and answers with the process id of its raylet.
# Even with the dashboard and the usage statistics off, Ray would start an API server that asks
# cloud metadata addresses where it runs. If Ray renames that method, the patch fails first.
_STARTER = """
import json, sys
from unittest.mock import patch
from ray.cluster_utils import Cluster

cluster = Cluster()
for line in sys.stdin:
    with patch("ray._private.node.Node.start_api_server"):
        node = cluster.add_node(**json.loads(line))
    print("raylet", node.all_processes["raylet"][0].process.pid, flush=True)
"""
_NOTICE_DEATHS_SOON = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


def ray_environment(folder):
    """Keeps Ray to the loopback interface, to `folder`, and to a token made for this test."""
    outside = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    return outside | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_TMPDIR": str(folder),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def kill_tree(pid):
    for each in [pid, *descendants(pid)]:
        with suppress(ProcessLookupError):
            os.kill(each, signal.SIGKILL)


class Cluster:
    """Nodes of one CPU. Where the system allows it, they see an empty folder at `hidden`."""

    def __init__(self, folder, hidden):
        self.hidden, self.environment = hidden, ray_environment(folder)
        self._port, self._client_port, self._second = free_port(), free_port(), None
        self.address = f"127.0.0.1:{self._port}"
        self.client_address = f"ray://127.0.0.1:{self._client_port}"
        hide = with_mount("-t", "tmpfs", "none", hidden) if can_mount() else []
        self._starter = subprocess.Popen(
            [*hide, sys.executable, "-c", _STARTER],
            cwd=folder,
            env=self.environment | {"XDG_DATA_HOME": str(folder)},  # with no list of trusted code
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def start_head(self):
        self._add_node(
            gcs_server_port=self._port,
            ray_client_server_port=self._client_port,
            include_dashboard=False,
            _system_config=_NOTICE_DEATHS_SOON,
        )

    def second_node(self):
        """Its raylet's process id. It is started anew if a test has killed it."""
        if self._second is None or not is_running(self._second):
            self._second = self._add_node()
        return self._second

    def stop(self):
        kill_tree(self._starter.pid)
        self._starter.wait()

    def _add_node(self, **options):
        print(json.dumps(options), file=self._starter.stdin, flush=True)
        for line in self._starter.stdout:
            if line.startswith("raylet "):
                return int(line.split()[1])
        raise AssertionError("the node did not start")
