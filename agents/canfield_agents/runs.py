"""What a run's folder stores about the run: its `History`, in `run.json`. It needs no torch."""

import hashlib
import json
import re
import zipfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Self, TypedDict

import msgspec
from msgspec import Meta, Struct, field

from canfield_agents.migrations import ADDED_KEYS, REMOVED_KEYS
from canfield_env.errors import CanfieldError
from canfield_env.io import FilePath, check_format, is_file, read_json, write_atomically

FORMAT = 1
FILE_NAME = "run.json"

# What a `ValidationCallback` saves of its best model.
BEST_MODEL = "best.zip"
BEST_STATISTICS = "best_vecnormalize.pkl"
BEST_WRAPPERS = "best_wrappers.pkl"
ZIP_FOLDER = "canfield/"

# The keys of a config in which two runs of one experiment may differ.
_SEEDS = ("seed", "env_seed")
_WITHOUT_EFFECT = ("device", "threads", "save_seconds", "final_games")

Steps = Annotated[int, Meta(ge=0, le=2**62)]


class SourceFile(TypedDict):
    file: str
    text: str


class Score(Struct, frozen=True):
    win_rate: float
    cards_home: float | None


class Point(Struct, frozen=True, omit_defaults=True):
    """One validation. It unpacks as its first three fields."""

    steps: Steps
    seconds: float
    """The time spent on the run so far, validations included."""
    win_rate: float
    cards_home: float | None = None
    """The mean of the cards on the foundations. The runs of 0.3.0 and before have none."""
    by_rules: dict[str, Score] = field(default_factory=dict)
    """For a run on a list of rules, the score under each, by its name."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.steps, self.seconds, self.win_rate))

    def scores(self) -> dict[str | None, Score]:
        """Return the score over all the run's rules, under the key None, and then `by_rules`."""
        return {None: Score(self.win_rate, self.cards_home), **self.by_rules}  # type: ignore[dict-item]


class History(Struct):
    """A run's config, progress and learning curve. Its weights files hold a copy."""

    config: dict[str, Any]
    steps: Steps
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    started_from: dict[str, Any] | None = None
    """The history of the weights that the run began with, and their `sha256`."""
    sessions: list[dict[str, Any]] = field(default_factory=list, name="sittings")
    """The plan, hardware and versions at the start, and at each resumption that changed them."""
    curve: list[Point] = field(default_factory=list)
    best_index: Annotated[int, Meta(ge=0)] | None = None
    """Where `best` is in the curve. A run that does not record this kept its highest."""
    game: dict[str, Any] | None = None
    """`Settings.stamp` of the games that it trained on."""
    source: dict[str, SourceFile] = field(default_factory=dict)
    """The modules of a user's own network, by name."""

    def __post_init__(self) -> None:
        if not isinstance(self.config.get("steps", 0), int):
            raise ValueError("the steps of its config are no whole number")
        if self.best_index is not None and self.best_index >= len(self.curve):
            raise ValueError("its best_index is beyond its curve")

    @property
    def finished(self) -> bool:
        """Whether the run has taken all its steps. One that recorded no total is finished."""
        return bool(self.steps >= self.config.get("steps", 0))

    @property
    def best(self) -> Point | None:
        """The validation whose weights the run plays with."""
        if self.best_index is not None:
            return self.curve[self.best_index]
        if self.config.get("reward") == "cards" and self.curve:  # wins do not rank such a run
            return self.curve[-1]
        return max(reversed(self.curve), key=lambda point: point.win_rate, default=None)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The config without its seeds and the keys that change no result.

        Keys that the run's release did not have are filled in, and no value is a local path.
        """
        config = ADDED_KEYS | REMOVED_KEYS | {"steps": self.steps} | self.config
        if self.source:
            config["policy"] = re.split(r"[/\\]", str(config.get("policy")))[-1]
        if pool := (self.game or {}).get("pool"):
            config["deals"] = pool
        start = self.started_from or {}
        config["start_from"] = start.get("sha256", start)
        return {key: config[key] for key in config if key not in (*_SEEDS, *_WITHOUT_EFFECT)}

    @property
    def experiment(self) -> str:
        """A key that is equal for runs that differ only in their seeds, and for no others."""
        source = {name: module["text"] for name, module in self.source.items()}
        # Adding steps on resuming stretches the schedules, so the earlier totals matter too.
        by_total = groupby(self.sessions, lambda session: session.get("planned_steps"))
        totals = [(next(sessions).get("from_step"), total) for total, sessions in by_total]
        description = json.dumps([self.hyperparameters, source, totals], sort_keys=True)
        return hashlib.sha256(description.encode()).hexdigest()[:16]

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **msgspec.to_builtins(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any], path: Path) -> Self:
        """Check and convert what `to_json` gave. `path` is for the error message."""
        check_format(stored.get("format"), FORMAT, str(path))
        try:
            return msgspec.convert(stored, cls, strict=False)
        except msgspec.ValidationError as error:
            raise CanfieldError(f"{path} is not the history of a run: {error}") from None

    def write(self, folder: Path) -> None:
        write_atomically(folder / FILE_NAME, json.dumps(self.to_json(), indent=1) + "\n")


def read_history(path: FilePath) -> History:
    """Read the history in a run's folder, or in a JSON file such as those of shipped weights."""
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    return History.from_json(read_json(file), file)


def files_saved_with(model: Path) -> dict[str, bytes]:
    """Read what a `ValidationCallback` saved with the SB3 model in the zip file `model`.

    The keys are `FILE_NAME`, `BEST_STATISTICS` and `BEST_WRAPPERS`, where there is such a file.
    They are stored inside the zip, so that one rename replaces them all with the model. A
    `best.zip` that holds none has them beside it.
    """
    names = FILE_NAME, BEST_STATISTICS, BEST_WRAPPERS
    with zipfile.ZipFile(model) as archive:
        members = archive.namelist()
        inside = {n: archive.read(ZIP_FOLDER + n) for n in names if ZIP_FOLDER + n in members}
    if inside or model.name != BEST_MODEL:
        return inside
    return {file.name: file.read_bytes() for file in map(model.with_name, names) if is_file(file)}
