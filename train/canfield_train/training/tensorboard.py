"""TensorBoard logs. SB3's own writer would show twice the steps that a resumed run takes again."""

import time
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import KVWriter
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from canfield_env.outputs import naming


class EventWriter(KVWriter):
    """TensorBoard drops what earlier files of the folder hold from `first_step` on."""

    def __init__(self, folder: Path, first_step: int) -> None:
        folder.mkdir(exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"
        self._append(file_version="brain.Event:2")
        self._append(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def write(
        self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0
    ) -> None:
        values = [
            Summary.Value(tag=key, simple_value=float(value))
            for key, value in key_values.items()
            if "tensorboard" not in key_excluded[key]
        ]
        self._append(step=step, summary=Summary(value=values))

    def close(self) -> None:
        """No file is held open."""

    def _append(self, **fields: Any) -> None:
        event = Event(wall_time=time.time(), **fields)
        with naming(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
