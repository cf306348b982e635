"""A run's folder, which both the trainer and `ValidationCallback` write through `RunFolder`.

The folder holds a whole run at every instant. Each file is replaced by one rename, and each file of
weights holds the history up to its own step, so `run.json` is written last and may lag behind.
"""

import io
import json
import math
import shutil
import time
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from canfield_agents.network.weights import BEST, LAST, Weights, read_weights
from canfield_agents.runs import (
    BEST_MODEL,
    BEST_STATISTICS,
    BEST_WRAPPERS,
    FILE_NAME,
    ZIP_FOLDER,
    History,
    Point,
    Score,
    files_saved_with,
    read_history,
)
from canfield_agents.user_code import REFERENCE, StoredCode
from canfield_env.errors import CanfieldError
from canfield_env.io import (
    claim_folder,
    claim_new_folder,
    is_file,
    names_in,
    parse_json,
    write_atomically,
)
from canfield_env.jit.structs import Array

CONFIG = "config.toml"
TENSORBOARD = "tensorboard"
INPUTS = "inputs"
DEALS_COPY = f"{INPUTS}/deals.txt"
START_COPY = f"{INPUTS}/start.safetensors"


class Writer(NamedTuple):
    """What writes a run: the names that it uses beside `run.json`, and its option to resume."""

    names: tuple[str, ...]
    resume_option: str


TRAINER = Writer((CONFIG, BEST, INPUTS), "--resume")
CALLBACK = Writer((BEST_MODEL, BEST_STATISTICS, BEST_WRAPPERS), "resume=True")


class RunFolder:
    """A claimed folder, and the history of the run in it. No other writer can open it meanwhile.

    As a context manager, it removes a run that fails before it has saved any weights.

    Attributes:
        path: The folder.
        checkpoint: The trainer's last checkpoint, when the folder was opened.
        history: That of the run so far. It is empty if the run has saved no progress.
    """

    def __init__(self, path: Path, writer: Writer, resume: bool) -> None:
        self.path, self._remove_if_empty = path, False
        check_free(path, writer, resume)
        self._claim = claim_folder(path)
        try:
            check_free(path, writer, resume)  # again, as another run may have ended meanwhile
            self.checkpoint, history = read_run(path)
        except CanfieldError:
            self.release()
            raise
        self._was_empty = not names_in(path)
        self.history = history if history and history.steps else History({}, 0)
        self.start_clock()

    @classmethod
    def new(cls, parent: Path, name: str) -> Self:
        """Make and open `parent/name-N`, for the trainer, with a number that no run has."""
        with claim_new_folder(parent, name) as claim:  # once it exists, no other run takes it
            path = claim.path
        folder = cls(path, TRAINER, resume=False)
        folder._remove_if_empty = True
        return folder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Exception) and self._was_empty and not has_started(self.path):
            for name in (TENSORBOARD, INPUTS):
                shutil.rmtree(self.path / name, ignore_errors=True)
            for name in (FILE_NAME, CONFIG):
                (self.path / name).unlink(missing_ok=True)
        self.release()

    def release(self) -> None:
        self._claim.release()
        if self._remove_if_empty:
            with suppress(OSError):
                self.path.rmdir()

    def start_clock(self) -> None:
        self._clocks = time.monotonic(), time.process_time()

    def advance(self, steps: int) -> None:
        """Bring the history's steps and times up to date."""
        history, (wall, cpu) = self.history, self._clocks
        self.start_clock()
        history.steps = steps
        history.seconds = round(history.seconds + self._clocks[0] - wall, 3)
        history.cpu_seconds = round(history.cpu_seconds + self._clocks[1] - cpu, 3)

    def add_validation(self, score: Score, by_rules: dict[str, Score]) -> bool:
        """Extend the curve at the history's step, and return whether these weights are the best.

        They are, unless an earlier validation was clearly better. The highest of many noisy win
        rates is mostly the luckiest, while later weights have learned more.
        """
        history, win_rate = self.history, score.win_rate
        highest = max((point.win_rate for point in history.curve), default=0.0)
        point = Point(history.steps, history.seconds, win_rate, score.cards_home, by_rules)
        history.curve.append(point)
        plays_for_cards = history.config.get("reward") == "cards"  # which wins do not rank
        pooled = (highest + win_rate) / 2
        standard_error = math.sqrt(2 * pooled * (1 - pooled) / history.config["validation_games"])
        is_best = plays_for_cards or highest - win_rate <= 2 * standard_error
        if is_best:
            history.best_index = len(history.curve) - 1
        return is_best

    def write_history(self) -> None:
        self.history.write(self.path)

    def write_recipe(self, toml: str, deals: Iterable[str] | None, start: Weights | None) -> None:
        """Write what repeats a trainer's run: its recipe, its source, and copies of its inputs."""
        trainer_code(self.history).trust()
        write_atomically(self.path / CONFIG, toml)
        self.write_history()
        if self.checkpoint is None:  # those of an earlier attempt
            shutil.rmtree(self.path / INPUTS, ignore_errors=True)
        if deals is not None:
            write_atomically(self.path / DEALS_COPY, "".join(f"{deal}\n" for deal in deals))
        if start is not None:
            replace(start, path=self.path / START_COPY, state={}).write()

    def write_checkpoint(
        self, tensors: dict[str, Array], state: dict[str, Array], is_best: bool
    ) -> None:
        """Write the trainer's weights and its state, and then the history."""
        trainer_code(self.history).trust()  # an import inside `forward` may have added to it
        about = self.history.to_json()
        if is_best:
            Weights(self.path / BEST, tensors, about).write()
        Weights(self.path / LAST, tensors, about, state).write()
        self.write_history()

    def write_best_model(self, files: Mapping[str, bytes]) -> None:
        """Write an SB3 model with its pickles and the history inside it, and then the history.

        `files` is by name. The statistics are also copied beside it, for `VecNormalize.load`.
        """
        pickles = {name: content for name, content in files.items() if name != BEST_MODEL}
        model = io.BytesIO(files[BEST_MODEL])
        with zipfile.ZipFile(model, "a") as archive:
            archive.writestr(ZIP_FOLDER + FILE_NAME, json.dumps(self.history.to_json()))
            for name, content in pickles.items():
                archive.writestr(ZIP_FOLDER + name, content)
        StoredCode(self.history.source, pickles=[model.getvalue(), *pickles.values()]).trust()
        write_atomically(self.path / BEST_MODEL, model.getvalue())
        if BEST_STATISTICS in pickles:
            write_atomically(self.path / BEST_STATISTICS, pickles[BEST_STATISTICS])
        else:
            (self.path / BEST_STATISTICS).unlink(missing_ok=True)
        (self.path / BEST_WRAPPERS).unlink(missing_ok=True)  # an earlier release kept it outside
        self.write_history()

    def pack(self) -> dict[str, bytes]:
        """Return a trainer's files but for its logs, by name, to go on with on another machine."""
        names = CONFIG, FILE_NAME, DEALS_COPY, START_COPY, BEST, LAST
        return {
            name: (self.path / name).read_bytes() for name in names if is_file(self.path / name)
        }


def unpack(files: Mapping[str, bytes], folder: Path, trust: bool = False) -> None:
    """Write a run's files from another machine, in the trainer's order, and `trust` their code."""
    with RunFolder(folder, TRAINER, resume=True) as opened:
        if trust and FILE_NAME in files:
            trainer_code(_parse_history(files[FILE_NAME], folder / FILE_NAME)).trust()
        if CONFIG in files:
            write_atomically(folder / CONFIG, files[CONFIG])
        if FILE_NAME in files and not is_file(folder / FILE_NAME):
            opened.write_history()  # an empty one, which marks the other files as a run's
        for name in sorted(files.keys() - {CONFIG}, key=lambda n: (n == FILE_NAME, n == LAST)):
            write_atomically(folder / name, files[name])


def trainer_code(history: History) -> StoredCode:
    """Return the user's code that a trainer's run holds or names."""
    policy = str(history.config.get("policy"))
    return StoredCode(history.source, policy if REFERENCE.fullmatch(policy) else None)


def read_run(folder: Path) -> tuple[Weights | None, History | None]:
    """Read a folder's checkpoint and its latest history, where it has them."""
    if (folder / LAST).exists():
        checkpoint = read_weights(folder / LAST)
        if not checkpoint.state:
            raise CanfieldError(f"{checkpoint.path} holds weights alone, and is no checkpoint")
        return checkpoint, History.from_json(checkpoint.about, checkpoint.path)
    if not (folder / FILE_NAME).exists():
        return None, None
    history = read_history(folder)
    model = folder / BEST_MODEL
    if zipfile.is_zipfile(model):
        in_model = _parse_history(files_saved_with(model)[FILE_NAME], model)
        history = max(history, in_model, key=lambda each: len(each.curve))
    return None, history


def _parse_history(content: bytes, path: Path) -> History:
    return History.from_json(parse_json(content.decode("utf-8-sig"), path, 1), path)


def steps_in(folder: Path) -> int:
    """Return how many steps `run.json` records, or 0 if there is none."""
    return read_history(folder).steps if (folder / FILE_NAME).exists() else 0


def has_started(folder: Path) -> bool:
    """Whether the folder holds a run that has saved any progress."""
    return bool(names_in(folder) & {BEST, LAST, BEST_MODEL}) or steps_in(folder) > 0


def check_free(folder: Path, writer: Writer, resume: bool) -> None:
    """Raise if `writer` would replace a file that is not of the run that it resumes."""
    if is_file(folder):
        raise CanfieldError(f"{folder} is a file, where a folder is needed")
    names = names_in(folder)
    if writer is TRAINER and names and CONFIG not in names:
        raise CanfieldError(f"{folder} is not empty and has no {CONFIG}: choose another --out")
    if names.isdisjoint({FILE_NAME, LAST}):
        # A recipe that the user has put there is started with --resume.
        if in_the_way := sorted(names.intersection(writer.names) - ({CONFIG} if resume else set())):
            raise CanfieldError(
                f"{folder / in_the_way[0]} was not written by this command, and would be "
                "replaced: move it, or choose another folder"
            )
    elif has_started(folder) and _writer_of(folder) is not writer:
        raise CanfieldError(f"{folder} already holds a run of another kind: choose another folder")
    elif has_started(folder) and not resume:
        raise CanfieldError(
            f"{folder} already holds a run: go on with {writer.resume_option}, or choose another "
            "folder"
        )
    elif writer is TRAINER and LAST not in names and steps_in(folder):
        raise CanfieldError(
            f"cannot resume: {folder / LAST} is missing. A new run can start_from this one's {BEST}"
        )


def _writer_of(folder: Path) -> Writer:
    by_callback = is_file(folder / FILE_NAME) and "algorithm" in read_history(folder).config
    return CALLBACK if by_callback else TRAINER


def check_same_run(
    folder: Path, config: Mapping[str, Any], began_with: Mapping[str, Any], advice: str
) -> None:
    """Raise if a key of `config` had another value when the run in `folder` began."""
    for key, value in config.items():
        if began_with.get(key, value) != value:
            raise CanfieldError(
                f"cannot resume {folder} with {key} = {value!r:.200}: it began with "
                f"{began_with[key]!r:.200}. {advice}"
            )
