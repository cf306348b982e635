"""The package, installed outside the checkout from a wheel and from a git URL.

Each environment starts empty. It gets links to the dependencies that the package declares, and to
nothing else, from the environment that runs the tests: installing torch anew would take minutes.
One environment first gets the oldest version that we allow of each dependency, from the index.
"""

import json
import os
import shutil
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from canfield_agents.network.weights import SHIPPED_NAMES
from canfield_env.io import cache_folder
from processes import ROOT, TINY_RUN, can_mount, run, with_mount

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(os.name != "posix", reason="needs symbolic links"),
]

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
PACKAGES = {"canfield_env", "canfield_agents", "canfield_train", "canfield_configs"}


class Install:
    """It has nothing of the checkout's but the compile cache, which goes by content alone."""

    def __init__(self, place, source, oldest=False):
        self.prefix, self.work, self._wrapper = place / "env", place / "work", []
        self._environment = {"HOME": str(place / "home"), "PATH": os.environ["PATH"]}
        self._environment |= {"XDG_CACHE_HOME": str(cache_folder().parent), "OMP_NUM_THREADS": "1"}
        self.work.mkdir()
        venv.create(self.prefix, symlinks=True)
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": str(self.prefix)}))
        self._pip_install("--no-deps", source)
        self.package = self.installed("canfield-env")
        if oldest:  # before any link is made, since pip would replace a package through its links
            self._install_the_oldest()
        self.add_extra("")

    def installed(self, name):
        return next(metadata.distributions(name=name, path=[str(self.site)]), None)

    def add_extra(self, extra):
        for needed in _dependencies(self.package, extra, {}).values():
            if self.installed(needed.name):
                continue
            for name in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
                if not (self.site / name).exists():
                    (self.site / name).symlink_to(needed.locate_file(name))

    def make_read_only(self):
        if can_mount():
            self._wrapper = with_mount("--bind", "-o", "ro", self.prefix, self.prefix)
        elif os.geteuid() == 0:
            pytest.skip("root ignores permissions, and cannot make a read-only mount here")
        else:
            run("chmod", "-R", "a-w", self.prefix)
        probe = "import os, canfield_env as c; print(os.access(c.__path__[0], os.W_OK))"
        assert self.run("python", "-c", probe).stdout == "False\n"

    def run(self, program, *words, status=0):
        command = [*self._wrapper, self.prefix / "bin" / program, *words]
        return run(*command, cwd=self.work, env=self._environment, status=status)

    def _install_the_oldest(self):
        """SB3 is installed apart from its own requirements, which would bring torch."""
        pins = oldest_versions(self.package)
        self._pip_install("--no-deps", pins.pop("stable-baselines3"), pins.pop("sb3-contrib"))
        for_sb3 = self.installed("stable-baselines3").requires
        for_sb3 = [each for each in for_sb3 if Requirement(each).name != "torch"]
        self._pip_install("--only-binary=:all:", *pins.values(), *for_sb3)

    def _pip_install(self, *words):
        run(*PIP, "--python", self.prefix / "bin/python", "install", "--no-compile", *words)


def oldest_versions(package):
    """Pin each dependency of the package, and of `train` and `render`, to its lower bound."""
    pins = {}
    for wanted in map(Requirement, package.requires):
        extras = ({"extra": extra} for extra in ("train", "render"))
        if wanted.marker is None or any(map(wanted.marker.evaluate, extras)):
            [bound] = (each.version for each in wanted.specifier if each.operator == ">=")
            pins[wanted.name] = f"{wanted.name}=={bound}"
    del pins["torch"]  # its older builds on PyPI bring several GB of CUDA
    return pins


def _dependencies(distribution, extra, found):
    for wanted in map(Requirement, distribution.requires or []):
        if wanted.marker is None or wanted.marker.evaluate({"extra": extra}):
            for its_extra in {"", *wanted.extras}:
                if (key := (wanted.name, its_extra)) not in found:
                    found[key] = metadata.distribution(wanted.name)
                    _dependencies(found[key], its_extra, found)
    return found


@pytest.fixture
def repository(tmp_path_factory):
    """The work tree, committed to a repository of its own."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={folder}", f"--work-tree={ROOT}"]
    run("git", "init", "--bare", folder)
    run(*git, "add", "--all", cwd=ROOT)
    author = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message=All", cwd=ROOT)
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    pytest.importorskip("pip", reason="needs pip")
    folder = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_claims_four_typed_packages(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == PACKAGES
    assert {f"{package}/py.typed" for package in PACKAGES} <= set(names)


def test_a_git_url_installs_the_very_files_of_the_wheel(wheel, repository, tmp_path):
    install = Install(tmp_path, f"git+{repository.as_uri()}")
    installed = {str(file) for file in install.package.files if file.parts[0] in PACKAGES}
    with zipfile.ZipFile(wheel) as archive:
        assert installed == {name for name in archive.namelist() if ".dist-info/" not in name}
        for name in installed:
            assert (install.site / name).read_bytes() == archive.read(name), name
    assert install.package.version in install.run("canfield", "--version").stdout


def test_the_bare_install_has_no_torch_and_names_each_missing_extra(tmp_path, wheel):
    install = Install(tmp_path, wheel)
    probe = "from importlib.util import find_spec as f; print(f('torch'), f('canfield_env').origin)"
    torch, origin = install.run("python", "-c", probe).stdout.split(maxsplit=1)
    assert torch == "None" and origin.startswith(str(install.site))
    wins = ROOT / "tests/data/standard-wins.jsonl"
    for extra, *words in (
        ("train", "train"),
        ("train", "sweep", "--seeds=1", "--out=sweep"),
        ("ray", "eval", "greedy", "--games=1", "--ray"),
        ("minari", "export", wins, "--id=wins-v0"),
        ("render", "replay", wins, "--gif=game.gif"),
    ):
        assert f"the extra '{extra}'" in install.run("canfield", *words, status=1).stderr
        assert extra in install.package.metadata.get_all("Provides-Extra")


def test_a_read_only_install_evaluates_solves_and_trains(tmp_path, wheel, request):
    pytest.importorskip("sb3_contrib", reason="needs the extra 'train'")
    install = Install(tmp_path, wheel)
    request.addfinalizer(lambda: run("chmod", "-R", "u+w", install.prefix))
    install.make_read_only()

    def wins(*words):
        return json.loads(install.run("canfield", "eval", *words, "--json").stdout)["wins"]

    weights = install.site.glob("canfield_agents/network/weights/*.safetensors")
    assert {file.stem for file in weights} == set(SHIPPED_NAMES)
    assert wins("ppo", "--games=20") > 5
    assert wins("planner", "--games=4") > 0
    install.run("canfield", "solve", "--games=8", "--workers=1", "--out=solved.jsonl")
    assert (install.work / "solved.jsonl").read_text().count('"verdict": "won"') > 4

    install.site.chmod(0o755)
    install.add_extra("train")
    assert "Trained for 1,024 steps" in install.run("canfield", "train", *TINY_RUN).stdout
    assert (install.work / "runs/quick-1/best.safetensors").exists()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the oldest versions have no newer wheels")
def test_it_trains_scores_and_reports_with_the_oldest_dependencies(tmp_path, wheel):
    pytest.importorskip("sb3_contrib", reason="needs the extra 'train'")
    install = Install(tmp_path, wheel, oldest=True)
    install.add_extra("train")
    for name, pin in oldest_versions(install.package).items():
        assert install.installed(name).version in Requirement(pin).specifier
    shutil.copytree(ROOT / "tests/release/0.3.0", install.work / "stored")

    def canfield(*words, status=0):
        return install.run("canfield", *words, status=status)

    for setting, cause in (("steps=soon", "steps"), ("gamma=-1", "gamma"), ("stpes=1", "steps")):
        assert cause in canfield("train", f"--set={setting}", status=1).stderr
    # Another numba compiles all anew, so this leaves out the solver and the backward pass.
    assert "Trained for 1,024 steps" in canfield("train", "moves", *TINY_RUN, "--out=run").stdout
    canfield("eval", "tips", "--games=6", "--workers=2", "--out=tips.jsonl")
    played, pinned = (
        [json.loads(line)["moves"] for line in (install.work / name).read_text().splitlines()]
        for name in ("tips.jsonl", "stored/eval.jsonl")
    )
    assert played == pinned
    canfield("compare", "tips.jsonl", "run", "stored/run", "--out=report")
    assert (install.work / "report/learning-curves.png").exists()
    canfield("replay", "stored/play.jsonl", "--gif=game.gif")
    assert (install.work / "game.gif").read_bytes().startswith(b"GIF")
