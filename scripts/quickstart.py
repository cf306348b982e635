"""Set up a virtual environment in this clone, then train an agent, test or build the manual.

It needs only Python 3.11 or later, and is safe to run again. Further arguments go to
`canfield train`, pytest or mkdocs.
"""

import argparse
import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
TORCH = "torch==2.13.0"
CPU_TORCH_INDEX = "https://download.pytorch.org/whl/cpu"


class Task(NamedTuple):
    environment: str
    extras: str
    arguments: "list[str]"
    other_packages: "tuple[str, ...]" = ()


PYTEST = ["pytest", "--numprocesses=auto", "--dist=worksteal", "-m"]
TASKS = {
    "train": Task(".venv", "train,render", ["canfield_train", "train"]),
    "test": Task(".venv", "train,render,dev", [*PYTEST, "not heavy"]),
    "test-fast": Task(".venv", "train,render,dev", [*PYTEST, "not heavy and not slow"]),
    # RLlib pins the oldest Gymnasium that we support, so the env's tests run here again.
    "test-heavy": Task(
        ".venv-heavy",
        "train,render,dev,rllib,minari,torchrl",
        [*PYTEST, "heavy or gymnasium"],
        ("rl_zoo3",),
    ),
    "docs": Task(".venv", "train,render,docs", ["mkdocs", "build", "--strict"]),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before pip can check)
        sys.exit(f"Python 3.11 or later is needed, and this is {sys.version.split()[0]}.")
    task = TASKS[args.task]
    python = make_environment(ROOT / task.environment)
    install(python, task.extras, task.other_packages)
    command = [str(python), "-m", *task.arguments, *args.arguments]
    if args.task != "train":
        os.chdir(ROOT)
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # each core has a process of its own
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start Python many times
    if os.name == "posix":  # so that signals reach the task itself
        os.execv(python, command)
    process = subprocess.Popen(command)
    # The task gets Ctrl-C too, and saves before it ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    return process.wait()


def make_environment(folder: Path) -> Path:
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (python.exists() and succeeds(python, "-m", "pip", "--version", quiet=True)):
        say(f"Making {folder.name}")
        if not succeeds(Path(sys.executable), "-m", "venv", str(folder)):
            sys.exit(f"Could not make {folder}. On Debian and Ubuntu, install python3-venv.")
    return python


def install(python: Path, extras: str, others: "tuple[str, ...]") -> None:
    wanted = (ROOT / "pyproject.toml").read_bytes() + f"{ROOT} {extras} {others}".encode()
    receipt = python.parent.parent / f"installed-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if receipt.exists():
        return
    install_cpu_torch(python)
    say(f"Installing canfield-env[{extras}]")
    if not pip_install(python, *others, "--editable", f"{ROOT}[{extras}]"):
        sys.exit("The installation failed; pip's message is above. It is safe to try again.")
    receipt.touch()


def install_cpu_torch(python: Path) -> None:
    """On Linux, PyPI's torch brings several GB of CUDA. A torch already installed is kept."""
    if sys.platform != "linux" or succeeds(python, "-m", "pip", "show", "torch", quiet=True):
        return
    say("Installing torch for the CPU")
    # Its dependencies come from PyPI in the next step: an older pip refuses those of torch's index.
    wanted = f"{TORCH}+cpu", "--no-deps"
    if not (
        pip_install(python, *wanted, quiet=True)
        or pip_install(python, *wanted, "--index-url", CPU_TORCH_INDEX, "--retries", "1")
    ):
        say("That failed, as pip says above, so it will take the usual torch, which is far larger")


def pip_install(python: Path, *arguments: str, quiet: bool = False) -> bool:
    options = ["--quiet", "--disable-pip-version-check"]
    return succeeds(python, "-m", "pip", "install", *options, *arguments, quiet=quiet)


def succeeds(program: Path, *arguments: str, quiet: bool = False) -> bool:
    return subprocess.run([program, *arguments], capture_output=quiet).returncode == 0


def say(message: str) -> None:
    print(f"{message} ...", file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Interrupted. It is safe to run this again.")
