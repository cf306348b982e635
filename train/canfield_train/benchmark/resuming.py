"""Going on with an evaluation that was stopped, unless the agent or the terms have changed."""

import hashlib
import json
import pickle
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from types import FunctionType
from typing import Any

from canfield_env.files import is_file
from canfield_train.benchmark.journal import Journal
from canfield_train.benchmark.rollout import Played, Rollout
from canfield_train.benchmark.tally import Outcome
from canfield_train.parallel.processes import ChunkMap
from canfield_train.parallel.serialization import source_digest, users_modules

JOURNAL_FORMAT = 1


def played_once(
    journal: Journal, rollout: Rollout, chunks: Iterator[list[str]], spread: ChunkMap
) -> Iterator[Played]:
    """Each chunk's games: from the journal where it has them, and else played and added to it."""
    own = {"format": JOURNAL_FORMAT, "fingerprint": _fingerprint(rollout)}
    for number, (line, chunk) in enumerate(zip(journal.earlier(own), chunks, strict=False)):
        played = _parsed(line, own)
        fits = played and [outcome.deal for outcome in played.outcomes] == chunk
        # No fingerprint covers a file that the agent reads, so the first chunk is played again.
        if not (played and fits and (number or played == rollout(chunk))):
            chunks = chain([chunk], chunks)
            break
        journal.keep()
        yield played
    for played in spread(rollout, chunks):
        journal.add([own | {"played": vars(played)}])
        yield played


def _parsed(line: bytes, own: dict[str, Any]) -> Played | None:
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        stored = json.loads(line)
        if own.items() <= stored.items():
            outcomes = [Outcome(*each) for each in stored["played"]["outcomes"]]
            return Played(**stored["played"] | {"outcomes": outcomes})
    return None


def _fingerprint(rollout: Rollout) -> str:
    """Of the terms, the agent's attributes and weights, our source and the user's."""
    describer = _Describer()
    with suppress(Exception):  # what comes before an attribute that cannot be pickled still counts
        describer.dump((rollout.settings, vars(rollout) | {"agent": None}, rollout.agent))
    describer.files |= {str(module.__file__) for module in users_modules()}
    for file in sorted(filter(is_file, describer.files)):
        describer.write(Path(file).read_bytes())
    return describer.digest.hexdigest()


class _Describer(pickle.Pickler):
    """Hashes a pickle, with stand-ins for code and tensors, whose own pickles hold addresses."""

    def __init__(self) -> None:
        self.digest, self.files = hashlib.sha256(source_digest().encode()), set[str]()
        super().__init__(self)

    def write(self, data: bytes) -> None:
        self.digest.update(data)

    def persistent_id(self, found: Any) -> Any:
        if isinstance(found, type | FunctionType):
            for each in (found, *vars(found).values()):
                if isinstance(each, FunctionType):
                    self.files.add(each.__code__.co_filename)
            return found.__qualname__
        if isinstance(found, set | frozenset):
            return sorted(map(repr, found))
        if hasattr(type(found), "data_ptr") and hasattr(type(found), "detach"):
            return found.detach().cpu().double().numpy().tobytes()
        return None
