import os
import time
from contextlib import closing

import pytest

from canfield_env.cards import parse_card
from canfield_train.parallel import Background
from canfield_train.play.advice import answer_of
from processes import is_running, wait_for

pytestmark = pytest.mark.slow


def test_the_worker_is_kept_replaced_if_it_dies_and_ended_though_busy():
    with closing(Background()) as worker:
        first = worker.submit(os.getpid).result()
        assert "is not a card" in answer_of(worker.submit(parse_card, "1X")).text
        assert "ZeroDivisionError" in answer_of(worker.submit(divmod, 1, 0)).text
        assert worker.submit(os.getpid).result() == first
        assert "Ask again" in answer_of(worker.submit(os._exit, 1)).text
        second = worker.submit(os.getpid).result()
        wait_for(worker.submit(time.sleep, 3600).running, "the call to start")
    assert second != first and not is_running(second)
