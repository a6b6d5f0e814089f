import os

# Before Ray is imported: keep it on loopback, and quiet.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_ADDRESS"] = "local"
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["PYTHONPATH"] = os.path.dirname(__file__)  # Ray's workers import the toy tasks

import gc
from unittest import mock

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_variables():
    """A command sets variables for its whole process, which here is that of the later tests."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(autouse=True)
def short_collections():
    """Each growth collects garbage, and need not walk all that torch and Ray have imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def build():
    """Builds algorithms, and stops them after the test."""
    built = []

    def build(config):
        built.append(config.build_algo())
        return built[-1]

    yield build
    for algorithm in built:
        algorithm.stop()
