"""A run's TensorBoard logs."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from torch.utils.tensorboard import SummaryWriter

from canfield_env.io import naming


class _PurgingOutput(TensorBoardOutputFormat):
    """SB3's own would show twice the steps that a resumed run takes again."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self.writer, self._is_closed = SummaryWriter(str(folder), purge_step=first_step), False


@contextmanager
def tensorboard_logger(folder: Path, first_step: int) -> Iterator[Logger]:
    usual = threading.excepthook

    def report_once(failure: threading.ExceptHookArgs) -> None:
        """The writer's thread hands its errors, such as a full disk, to the next write."""
        if not type(failure.thread).__module__.startswith("tensorboard."):
            usual(failure)

    threading.excepthook = report_once
    try:
        with naming(folder), closing(Logger(None, [_PurgingOutput(folder, first_step)])) as logger:
            yield logger
    finally:
        threading.excepthook = usual
