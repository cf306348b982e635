"""A run's TensorBoard logs."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from canfield_train.training.logs import tensorboard_logger


def test_the_steps_that_a_resumed_run_takes_again_show_once(tmp_path):
    for first in (1, 2):
        with tensorboard_logger(tmp_path, first) as logger:
            for step in range(first, 4):
                logger.record("loss", first)
                logger.dump(step)
    shown = EventAccumulator(str(tmp_path)).Reload().Scalars("loss")
    assert [(each.step, each.value) for each in shown] == [(1, 1), (2, 2), (3, 2)]
