"""Writing game records as chat demonstrations, one for each step, to train a language model on."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from canfield_env.cards import deal_text
from canfield_env.envs import chat
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.game.records import Record, record_line
from canfield_env.io import FileKind, open_output, refuse_to_overwrite
from canfield_train.export.episodes import ChosenRecords, check_records, notes, play_record
from canfield_train.tables import counted, wrapped

_LINE_START = b'{"messages": [{"role": "system", "content": "Canfield under '


def _holds_only_demonstrations(path: Path) -> bool:
    with path.open("rb") as file:
        return all(line.startswith(_LINE_START) for line in file)


_DEMONSTRATIONS = FileKind("a file of demonstrations alone", _holds_only_demonstrations)


def export_to_chat(records: ChosenRecords, out: Path, options: dict[str, Any]) -> list[str]:
    """Write the demonstrations, whole or not at all, and return the sentences that describe them.

    `options` may hold a `view` and a `stock` in place of the first game's.
    """
    Settings.choose(**options)  # first, so that a wrong option is not blamed on a record
    for path in records.files:
        refuse_to_overwrite(out, path)
    counts = Counter[str]()
    with open_output(out, _DEMONSTRATIONS) as file:
        info = check_records(records, options | {"encoding": "cards"})
        for _, record in tqdm(records, unit="game", leave=False, disable=None):
            lines = [record_line({"messages": each}) for each in _steps_of(record, info.settings)]
            file.writelines(lines)
            counts.update(games=bool(lines), empty=not lines, steps=len(lines))
        if not counts["steps"]:
            raise CanfieldError("no game has a step to export")
    size = f"{counted(counts['steps'], 'demonstration')} from {counted(counts['games'], 'game')}"
    used = {
        name: getattr(info.settings, name) for name in ("view", "stock", "repeats", "stall_limit")
    }
    playback = f"CanfieldText-v1 plays them back with the options {json.dumps(used)}."
    return [f"Wrote {size} to {out}", *notes(info, counts), wrapped(playback)]


def _steps_of(record: Record, settings: Settings) -> Iterator[list[chat.Message]]:
    """Yield the prompt and the reply of each step, for as long as the environment plays on."""
    game = EpisodeBatch(replace(settings, rule_sets=(record.rules,)), 1)
    game.start(0, game.checked_start(deal_text(record.deal), rules=record.rules))
    for action in play_record(record, settings).actions.tolist():
        if game.ending(0):  # a dead end, past which the player went on
            return
        reply = {"role": "assistant", "content": f"Move: {game.describe(0, action)}"}
        yield [*chat.messages(game, 0), reply]
        game.step_alone(action)
