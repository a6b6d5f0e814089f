import time

import pytest

from rllib_ina import waiting
from rllib_ina.waiting import Stopped, request_stop, stop_requested, uninterrupted


@pytest.fixture(autouse=True)
def no_stop_is_left():
    yield
    stop_requested.clear()


def test_a_long_wait_is_reported_with_its_cause(monkeypatch, caplog):
    monkeypatch.setattr(waiting, "PATIENCE", 0)
    with waiting.waiting("a kettle"):
        for _ in range(600):
            if "for a kettle" in caplog.text:
                return
            time.sleep(0.1)
    raise AssertionError("nothing was reported")


def test_a_stop_ends_the_wait_that_it_finds_or_else_the_next():
    with pytest.raises(Stopped), waiting.waiting("this"):
        request_stop()
    stop_requested.clear()
    with uninterrupted(), waiting.waiting("a growth's"):
        request_stop()
    with pytest.raises(Stopped), waiting.waiting("the next"):
        raise AssertionError("the wait began")
