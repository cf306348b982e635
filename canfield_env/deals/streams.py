"""Streams of deals, and fixed lists: the train, validation and test splits, and a user's own."""

import hashlib
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import IO

import numpy as np

from canfield_env.cards import NAMES, deal_text, parse_deal
from canfield_env.deals.files import read_deals
from canfield_env.engine.pack import CARDS
from canfield_env.engine.shuffle import shuffle
from canfield_env.errors import CanfieldError, one_of, unknown_name, whole_number
from canfield_env.io import MAX_LINES, FilePath, is_file
from canfield_env.jit.structs import Array

MAX_DEALS = MAX_LINES  # so that their records can be read back
SPLITS = ("train", "validation", "test")
SUITE_VERSION = 1
SUITE_SIZE = 20_000
SUITE_NAME = f"test deals (suite v{SUITE_VERSION})"


@dataclass(frozen=True)
class Deals:
    """Deals as text, which can be gone through again and again, and take no memory."""

    name: str
    count: int
    deal_at: Callable[[int], str]
    number_at: Callable[[int], int] = int
    """Each one's place, from 0, in the split or the file that it came from."""

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[str]:
        return map(self.deal_at, range(self.count))

    def only(self, places: Sequence[int] | Array) -> "Deals":
        return Deals(
            self.name,
            len(places),
            lambda index: self.deal_at(int(places[index])),
            lambda index: self.number_at(int(places[index])),
        )


DealsLike = Deals | FilePath | Iterable[str]


def load_deals(source: FilePath, count: int | None = None) -> list[str]:
    """Deals as text, to use as a pool or to evaluate on.

    Args:
        source: The split `train`, `validation` or `test`, or else the path of a deals file.
        count: How many of the first to take. The default is 20,000 of a split, and all of a file.
    """
    if source in SPLITS:
        return list(split_deals(str(source), SUITE_SIZE if count is None else count))
    if not isinstance(source, str | os.PathLike):
        raise CanfieldError(f"expected a split's name or a deals file, not {source!r:.40}")
    if isinstance(source, str) and source.isalpha() and not is_file(source):
        raise unknown_name("split or file", source, SPLITS)
    deals = choose_deals(source)
    if count is not None and whole_number("count", count, 1) > len(deals):
        raise CanfieldError(f"{source} holds only {len(deals):,} of the {count:,} deals asked for")
    return list(islice(deals, count))


def split_deals(split: str, games: int = SUITE_SIZE) -> Deals:
    """The first deals of a split. Tune on `validation`, and never train or tune on `test`."""
    count, name = (
        whole_number("games", games, 1, MAX_DEALS),
        f"{one_of('split', split, SPLITS)} deals",
    )
    if split == "test":
        name = SUITE_NAME if count <= SUITE_SIZE else f"{name} (suite v{SUITE_VERSION} and beyond)"
    return Deals(name, count, partial(stream_deal, stream_key(split)))


def choose_deals(
    deals: DealsLike | None = None, games: int | None = None, split: str | None = None
) -> Deals:
    """A file's or a list's deals, all checked before any is used; else the first of a split."""
    if deals is None:
        return split_deals(
            "test" if split is None else split, SUITE_SIZE if games is None else games
        )
    if games is not None:
        raise CanfieldError("give either deals or a number of games, not both")
    if split is not None:
        raise CanfieldError("give either deals or a split, not both")
    if isinstance(deals, Deals):
        return deals
    if isinstance(deals, str | os.PathLike):
        return _stored(f"deals of {deals}", read_deals(deals))
    if not isinstance(deals, Iterable):
        raise CanfieldError(f"deals must be a file or a list of deals, not {deals!r:.40}")
    return _stored("given deals", _parsed(deals))


def suite_index(deal: str) -> int | None:
    """The place in the suite of a deal, as `deal_text` writes it; None for any other deal."""
    return _suite_indexes().get(deal)


@cache
def _suite_indexes() -> dict[str, int]:
    return {deal: index for index, deal in enumerate(split_deals("test"))}


@cache
def splits_by_deal() -> dict[bytes, str]:
    """The split of each deal, as card numbers, that is among the first 20,000 of one."""
    cards, found = np.zeros(CARDS, np.int8), {}
    for split in SPLITS:
        key = stream_key(split)
        for index in range(SUITE_SIZE):
            shuffle(cards, key, index)
            found[cards.tobytes()] = split
    return found


def _parsed(deals: Iterable[str]) -> Iterator[tuple[int, ...]]:
    for number, deal in enumerate(deals, 1):
        if number > MAX_DEALS:
            raise CanfieldError(f"the list is over the limit of {MAX_DEALS:,} deals")
        try:
            yield parse_deal(deal)
        except CanfieldError as error:
            raise CanfieldError(f"deal {number}: {error}") from None


def _stored(name: str, deals: Iterable[tuple[int, ...]]) -> Deals:
    """Copy the deals to a temporary file, as their source may be a pipe, or may change."""
    store = tempfile.TemporaryFile()  # noqa: SIM115 (closed with its reader)
    reader = partial(_read_stored, store)
    weakref.finalize(reader, store.close)
    store.writelines(map(bytes, deals))
    if store.tell() == 0:
        raise CanfieldError("the list of deals is empty")
    return Deals(name, store.tell() // len(NAMES), reader)


def _read_stored(store: IO[bytes], index: int) -> str:
    store.seek(index * len(NAMES))
    return deal_text(store.read(len(NAMES)))


def stream_key(name: str, seed: int = 0) -> int:
    """The key of a stream. Hashing keeps streams apart, however close their seeds."""
    digest = hashlib.sha256(f"{name}:{seed:x}".encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def stream_deal(key: int, index: int) -> str:
    """Deal `index` of a stream, as text."""
    cards = np.zeros(CARDS, np.int8)
    shuffle(cards, key, index)
    return deal_text(cards.tolist())
