"""The commands on Ray give what they give without it, whatever dies on the way."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from canfield_agents.network.weights import BEST, LAST, read_weights
from canfield_agents.runs import read_history
from canfield_env import CanfieldError
from canfield_train.cli import main
from canfield_train.ray import on_ray
from networks import NETWORKS
from processes import (
    CANFIELD,
    PATIENCE,
    TINY_RUN,
    descendants,
    free_port,
    run,
    wait_for,
)
from ray_cluster import Cluster, kill_tree

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(sys.platform != "linux", reason="finds its processes in /proc"),
]

SLOW_AGENT = """
import os, time
from helper import choose

class Agent:
    view, stock, batch_size = "memory", "reach", 10

    def act(self, turn):
        if turn.steps.max() == 0 and "RAY_JOB_ID" in os.environ:
            time.sleep(0.2)
        return choose(turn.masks)
"""
FATAL_AGENT = """
import os

def arrive():
    {}

class Agent:
    view, stock = "memory", "reach"

    def act(self, turn): ...

    def __reduce__(self):
        return arrive, ()
"""
WITH_ONE_RETRY = """
from canfield_train import cli, ray

ray.RETRIES = 1  # each costs a new worker
raise SystemExit(cli.main())
"""


@pytest.fixture(scope="module")
def cluster(ray_folder, tmp_path_factory):
    cluster = Cluster(ray_folder, hidden=tmp_path_factory.mktemp("driver"))
    try:
        cluster.start_head()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def here(cluster, monkeypatch):
    """The driver's working folder, which the nodes cannot see."""
    folder = Path(tempfile.mkdtemp(dir=cluster.hidden))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def launch():
    started = []

    def launch(environment, *words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([*CANFIELD, *words], env=environment, **pipes))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.wait()


def busy_worker(driver, node, once):
    """A worker of `node` that is in the middle of a chunk, after some results have come in."""

    def look():
        assert driver.poll() is None, driver.communicate()
        below = descendants(node) if once() else {}
        return next((pid for pid, title in below.items() if title.startswith("ray::call")), None)

    return wait_for(look, "a busy worker")


def finish(driver, status=0):
    out, err = driver.communicate(timeout=PATIENCE)
    assert driver.returncode == status, err
    return out, err


def has_content(folder, pattern):
    return any(path.stat().st_size for path in folder.glob(pattern))


def test_solve_survives_a_killed_worker(cluster, here, launch, capsys):
    words = ["solve", "--games=600", "--max-nodes=20000"]
    assert main([*words, "--workers=1", "--out=local.jsonl"]) == 0
    node = cluster.second_node()
    driver = launch(cluster.environment, *words, "--out=ray.jsonl", "--ray", cluster.address)
    os.kill(busy_worker(driver, node, lambda: has_content(here, "ray.jsonl")), signal.SIGKILL)

    assert finish(driver)[0] == capsys.readouterr().out
    assert Path("ray.jsonl").read_bytes() == Path("local.jsonl").read_bytes()
    assert len(Path("ray.jsonl").read_text().splitlines()) == 600


def test_a_sweep_survives_a_killed_worker_and_its_runs_come_home(cluster, here, launch):
    pytest.importorskip("sb3_contrib", reason="needs the extra 'train'")
    assert main(["sweep", *TINY_RUN, "--seeds=9", "--out=first"]) == 0
    words = ["sweep", *TINY_RUN, "--set=save_seconds=0", "--set=start_from=first/seed-9"]
    words += ["--seeds=1", "--vary=gamma=1,0.9"]
    assert main([*words, "--workers=1", "--out=local"]) == 0
    node = cluster.second_node()
    driver = launch(cluster.environment, *words, "--out=ray", "--ray", cluster.address)
    os.kill(busy_worker(driver, node, lambda: has_content(here, f"ray/*/{LAST}")), signal.SIGKILL)
    finish(driver)

    names = sorted(path.name for path in Path("local").iterdir())
    assert len(names) == 2 and sorted(path.name for path in Path("ray").iterdir()) == names
    for name in names:
        local, remote = Path("local", name), Path("ray", name)
        assert (remote / "config.toml").read_text() == (local / "config.toml").read_text()
        for file in (BEST, LAST):
            np.testing.assert_equal(
                read_weights(remote / file).tensors, read_weights(local / file).tensors
            )
        curves = [[(p.steps, p.win_rate) for p in read_history(f).curve] for f in (local, remote)]
        assert curves[0] == curves[1] and len(curves[0]) == 2
        assert len(list((remote / "tensorboard").iterdir())) == 4  # one a leg, none doubled


def test_an_own_network_trains_and_plays_on_nodes_that_lack_its_file(cluster, here):
    Path("mynet.py").write_text(NETWORKS)
    tiny = [flag for flag in TINY_RUN if "layers" not in flag]  # which only our networks have
    sweep = ["sweep", *tiny, "--set=policy=mynet.py:Net", "--set=encoding=moves", "--seeds=1"]
    run(*CANFIELD, *sweep, "--out=runs", "--ray", cluster.address, env=cluster.environment)
    words = ["eval", "runs/seed-1", "--games=20"]
    run(*CANFIELD, *words, "--out=ray.jsonl", "--ray", cluster.address, env=cluster.environment)
    assert main([*words, "--out=local.jsonl"]) == 0
    assert Path("ray.jsonl").read_bytes() == Path("local.jsonl").read_bytes()


def test_eval_of_a_users_own_module_survives_a_killed_node(cluster, here, launch):
    Path("helper.py").write_text("def choose(masks):\n    return masks.argmax(axis=1)\n")
    Path("slow.py").write_text(SLOW_AGENT)
    words = ["eval", "slow:Agent", "--games=400"]
    run(*CANFIELD, *words, "--out=local.jsonl")
    node = cluster.second_node()
    driver = launch(cluster.environment, *words, "--out=ray.jsonl", "--ray", cluster.address)
    busy_worker(driver, node, lambda: has_content(here, ".ray.jsonl.partial"))
    kill_tree(node)
    finish(driver)

    assert Path("ray.jsonl").read_bytes() == Path("local.jsonl").read_bytes()
    assert len(Path("ray.jsonl").read_text().splitlines()) == 400
    assert '"error"' not in Path("ray.jsonl").read_text()


@pytest.mark.parametrize(
    ("on_arrival", "cause"),
    [
        ("os._exit(1)", "could not finish a chunk"),
        ("import not_installed", "No module named 'not_installed'. Every node needs"),
        ("raise ModuleNotFoundError(name='torch')", "needs torch, from the extra 'train'"),
    ],
)
def test_an_agent_that_no_node_can_load_ends_the_run(on_arrival, cause, cluster, here):
    Path("fatal.py").write_text(FATAL_AGENT.format(on_arrival))
    assert main(["eval", "greedy", "--games=1", "--out=old.jsonl"]) == 0
    precious = Path("old.jsonl").read_text()
    words = ["eval", "fatal:Agent", "--games=1", "--out=old.jsonl", "--ray", cluster.address]
    done = run(sys.executable, "-c", WITH_ONE_RETRY, *words, env=cluster.environment, status=1)
    assert cause in done.stderr
    assert Path("old.jsonl").read_text() == precious


def test_a_client_server_that_dies_at_its_start_is_tried_again(monkeypatch):
    ray = pytest.importorskip("ray", reason="needs the extra 'ray'")
    died = ConnectionAbortedError("Traceback (most recent call last):\nRuntimeError: died\n")
    monkeypatch.setattr(ray, "init", init := Mock(side_effect=[died, None, *[died] * 4]))
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"ray://127.0.0.1:{server.getsockname()[1]}"
        with on_ray(address, 1):
            assert init.call_count == 2
        with pytest.raises(CanfieldError, match=r"\d: RuntimeError: died$"), on_ray(address, 1):
            pass


def test_a_client_address_serves_a_driver_outside_the_cluster(cluster, here):
    pytest.importorskip("grpc", reason="needs ray[client]")
    words = ["eval", "greedy", "--games=600"]
    assert main([*words, "--out=local.jsonl"]) == 0
    run(
        *CANFIELD,
        *words,
        "--out=ray.jsonl",
        "--ray",
        cluster.client_address,
        env=cluster.environment,
    )
    assert Path("ray.jsonl").read_bytes() == Path("local.jsonl").read_bytes()


def test_a_bare_flag_joins_the_cluster_and_stops_cleanly(cluster, here, launch):
    environment = cluster.environment | {"RAY_ADDRESS": cluster.address}
    driver = launch(environment, "solve", "--games=5000", "--out=ray.jsonl", "--ray")
    wait_for(lambda: has_content(here, "ray.jsonl") or driver.poll() is not None, "a record")
    assert not any("raylet" in title for title in descendants(driver.pid).values())
    driver.terminate()
    assert finish(driver, status=128 + signal.SIGTERM)[1].endswith("canfield: interrupted\n")


@pytest.mark.parametrize("variable", ["", "local"])
def test_with_no_cluster_none_is_started(command, monkeypatch, variable):
    ray = pytest.importorskip("ray", reason="needs the extra 'ray'")
    monkeypatch.setenv("RAY_ADDRESS", variable)
    monkeypatch.setattr(ray, "init", init := Mock(side_effect=ConnectionError))
    ran = command("eval", "random", "--ray")
    assert ran.status == 1 and "use --workers" in ran.err
    assert [call.args for call in init.call_args_list] == ([] if variable else [("auto",)])


@pytest.mark.parametrize("words", [["eval", "random"], ["solve"], ["sweep", "--seeds=1"]])
def test_an_unreachable_address_is_a_clear_error(words, ray_folder, tmp_path, capsys):
    address = f"127.0.0.1:{free_port()}"
    assert main([*words, f"--out={tmp_path / 'out'}", "--ray", address]) == 1
    assert f"cannot reach a Ray cluster at {address}: Connection refused" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
