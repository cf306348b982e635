"""`run.json`: what a run was, and how it has gone so far. Reading it needs no torch."""

import json
import re
import time
from dataclasses import asdict, dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Self, TypedDict

import msgspec

from canfield_agents.network.checkpoints import ADDED_KEYS
from canfield_env.errors import CanfieldError
from canfield_env.io import FilePath, check_format, read_json, write_atomically

FORMAT = 1
FILE_NAME = "run.json"

# The keys of a config in which true repeats may differ.
_SEEDS = ("seed", "env_seed")
_WITHOUT_EFFECT = ("device", "threads", "save_seconds", "final_games")


class SourceFile(TypedDict):
    file: str
    text: str


class Point(NamedTuple):
    """One validation. `seconds` is the time spent on the run so far, validations included."""

    steps: int
    seconds: float
    win_rate: float


@dataclass
class History:
    config: dict[str, Any]
    steps: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    started_from: dict[str, Any] | None = None
    sessions: list[dict[str, Any]] = field(default_factory=list)
    """The plan, hardware and versions at the start, and at each resumption that changed them."""
    curve: list[Point] = field(default_factory=list)
    game: dict[str, Any] | None = None
    """`Settings.stamp` of the games that it trained on."""
    source: dict[str, SourceFile] = field(default_factory=dict)
    """The modules of a user's own network, by name."""

    @property
    def finished(self) -> bool:
        """Whether it has taken all its steps. One that recorded no total counts as finished."""
        return bool(self.steps >= self.config.get("steps", 0))

    @property
    def experiment(self) -> str:
        """Text that is equal for runs that repeat one experiment, and for no others."""
        left_out = (*_SEEDS, *_WITHOUT_EFFECT, "start_from")
        config = ADDED_KEYS | {"steps": self.steps, "control_variate": False}  # a key of 0.2.0
        config = {k: v for k, v in (config | self.config).items() if k not in left_out}
        # Files count by what they held, and not by where they lay.
        if self.source:
            config["policy"] = re.split(r"[/\\]", str(config.get("policy")))[-1]
        if pool := (self.game or {}).get("pool"):
            config["deals"] = pool
        start = self.started_from or {}
        # More steps on resuming stretch the schedules, which a run planned whole does not repeat.
        plans = groupby(self.sessions, lambda session: session.get("planned_steps"))
        return json.dumps(
            {
                "config": config,
                "start": start.get("sha256", start),
                "source": {name: module["text"] for name, module in self.source.items()},
                "plans": [(next(each).get("from_step"), steps) for steps, each in plans],
            },
            sort_keys=True,
        )

    @property
    def best(self) -> Point | None:
        """Of equally good validations, the latest. Wins do not rank a run that plays for cards."""
        if self.config.get("reward") == "cards" and self.curve:
            return self.curve[-1]
        return max(reversed(self.curve), key=lambda point: point.win_rate, default=None)

    def advance(self, steps: int, since: tuple[float, float]) -> tuple[float, float]:
        """Add the clock time and the CPU time `since` an earlier reading, and give a new one."""
        wall, cpu = now = time.monotonic(), time.process_time()
        self.steps = steps
        self.seconds = round(self.seconds + wall - since[0], 3)
        self.cpu_seconds = round(self.cpu_seconds + cpu - since[1], 3)
        return now

    def note_session(self, terms: dict[str, Any]) -> None:
        if not (self.sessions and terms.items() <= self.sessions[-1].items()):
            self.sessions.append({"from_step": self.steps} | terms)

    def to_json(self) -> dict[str, Any]:
        stored = {"format": FORMAT} | asdict(self) | {"curve": [p._asdict() for p in self.curve]}
        stored["sittings"] = stored.pop("sessions")  # a stored key keeps its name
        return stored

    @classmethod
    def from_json(cls, found: dict[str, Any], path: Path) -> Self:
        check_format(found.get("format"), FORMAT, str(path))
        try:
            msgspec.convert(found["config"].get("steps", 0), int)
            if not 0 <= found["steps"] < 2**62:
                raise ValueError("its steps are out of range")
            return cls(
                config=dict(found["config"]),
                steps=int(found["steps"]),
                seconds=float(found["seconds"]),
                cpu_seconds=float(found["cpu_seconds"]),
                started_from=msgspec.convert(found["started_from"], dict[str, Any] | None),
                sessions=[dict(each) for each in found["sittings"]],
                curve=[
                    Point(int(each["steps"]), float(each["seconds"]), float(each["win_rate"]))
                    for each in found["curve"]
                ],
                game=msgspec.convert(found.get("game"), dict[str, Any] | None),
                source=msgspec.convert(found.get("source", {}), dict[str, SourceFile]),
            )
        except KeyError as error:
            raise CanfieldError(f"{path} has no {error}") from None
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise CanfieldError(f"{path} is not the history of a run: {error}") from None

    def write(self, folder: Path) -> None:
        write_atomically(folder / FILE_NAME, json.dumps(self.to_json(), indent=1) + "\n")


def read_history(path: FilePath) -> History:
    """The history in a run's folder, or in a JSON file such as those beside the shipped weights."""
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    return History.from_json(read_json(file), file)
