"""Going on with an evaluation that was stopped."""

import json
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from canfield_env.errors import CanfieldError
from canfield_train.benchmark.journal import Journal
from canfield_train.benchmark.rollout import Chunk, Played, Rollout
from canfield_train.benchmark.tally import Outcome
from canfield_train.parallel.processes import ChunkMap
from canfield_train.tables import counted, printable

JOURNAL_FORMAT = 2


def played_before(
    journal: Journal, path: Path, about: dict[str, Any], chunks: Iterator[Chunk]
) -> Iterator[Played]:
    """The games of an earlier try at the evaluation `about`. Their chunks are taken as well."""
    games = 0
    for line in journal.earlier({"format": JOURNAL_FORMAT}):
        try:
            stored = json.loads(line)
            differing = [key for key in about if stored["about"].get(key) != about[key]]
            outcomes = [Outcome(*each) for each in stored["played"]["outcomes"]]
            played = Played(**stored["played"] | {"outcomes": outcomes})
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise _cannot_resume(path, "it is damaged, or from another release") from None
        if differing:
            raise _cannot_resume(path, f"it was played with another {differing[0]}")
        if [each.deal for each in outcomes] != next(chunks, (0, []))[1]:
            raise _cannot_resume(path, "it holds other deals")
        journal.keep()
        games += len(outcomes)
        yield played
    said = f"going on after {counted(games, 'game')}" if games else "nothing to resume"
    print(f"{printable(about['agent'])}: {said}", file=sys.stderr)


def played_and_kept(
    journal: Journal,
    about: dict[str, Any],
    rollout: Rollout,
    chunks: Iterator[Chunk],
    spread: ChunkMap,
) -> Iterator[Played]:
    journal.add([])  # drops what was not kept
    if first := next(chunks, None):  # with none left, no worker need start
        for played in spread(rollout, chain([first], chunks)):
            journal.add([{"format": JOURNAL_FORMAT, "about": about, "played": vars(played)}])
            yield played


def _cannot_resume(path: Path, cause: str) -> CanfieldError:
    return CanfieldError(f"cannot resume from {path}: {cause}. Leave out --resume to start afresh")
