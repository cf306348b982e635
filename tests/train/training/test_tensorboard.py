"""Why the trainer has a writer of its own. SB3's is the control."""

import pytest
from stable_baselines3.common.logger import TensorBoardOutputFormat
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from canfield_train.training.tensorboard import EventWriter


@pytest.mark.parametrize(
    ("writer_from", "steps"),
    [
        (EventWriter, [1, 2, 3]),
        (lambda folder, _: TensorBoardOutputFormat(str(folder)), [1, 2, 3, 2, 3]),
    ],
    ids=["ours", "SB3"],
)
def test_only_our_writer_drops_the_steps_that_a_resumed_run_takes_again(
    tmp_path, writer_from, steps
):
    for first in (1, 2):
        writer = writer_from(tmp_path, first)
        for step in range(first, 4):
            writer.write({"loss": 1.0}, {"loss": ("",)}, step)
        writer.close()
    assert [each.step for each in EventAccumulator(str(tmp_path)).Reload().Scalars("loss")] == steps
