"""Rebuild the shipped verdicts of a preset from the records of `canfield solve --out`."""

import argparse
import json
from base64 import b64encode
from pathlib import Path

import numpy as np

from canfield_env.cards import deal_text
from canfield_env.deals import SUITE_SIZE, SUITE_VERSION, split_deals
from canfield_env.errors import CanfieldError
from canfield_env.game.records import read_records
from canfield_env.io import FilePath, write_atomically
from canfield_env.solver.solving import VERDICTS
from canfield_train.benchmark.verdicts import FOLDER


def store_verdicts(records: FilePath, folder: Path, deals: int = SUITE_SIZE) -> Path:
    """Write the verdicts of the suite's first `deals` to a file named after their preset."""
    verdicts, presets = [], set()
    for deal, record in zip(split_deals("test", deals), read_records(records), strict=False):
        if deal != deal_text(record.deal) or record.fields.get("verdict") not in VERDICTS:
            raise CanfieldError(f"{records}, line {record.line}: not the next test deal's verdict")
        verdicts.append(record.fields["verdict"])
        presets.add(record.rules.name)
    if len(verdicts) < deals or len(presets) > 1 or None in presets:
        raise CanfieldError(f"{records} must hold {deals:,} deals under one preset")
    stored = {
        "format": 1,
        "suite": SUITE_VERSION,
        "deals": deals,
        "won": b64encode(np.packbits(np.array(verdicts) == "won").tobytes()).decode(),
        "unknown": [index for index, verdict in enumerate(verdicts) if verdict == "unknown"],
    }
    path = folder / f"{presets.pop()}.json"
    write_atomically(path, json.dumps(stored) + "\n")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records")
    try:
        print(store_verdicts(parser.parse_args().records, Path(str(FOLDER))))
    except CanfieldError as error:
        parser.error(str(error))
