"""Starting Ray for users who have not, and only where there is work for it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import ray
from ray._private import ray_constants
from ray._private.utils import read_ray_address
from ray.rllib.env import env_runner_group


def start_ray(address: str | None = None) -> None:
    """Join the cluster that the user names or has started; else start Ray on loopback, quietly."""
    if ray.is_initialized():
        return
    if (address := _prepare(address)) == "local":
        ray.init(address, include_dashboard=False, logging_level=logging.ERROR)
    else:
        ray.init(address, logging_level=logging.ERROR)


@contextmanager
def without_ray() -> Iterator[None]:
    """Keep RLlib from starting Ray just to pass objects through its store to local runners."""
    if not ray.is_initialized():
        _prepare(None)  # for any later call that starts it
        env_runner_group.ray = SimpleNamespace(**vars(ray) | {"put": _same, "get": _same})
    try:
        yield
    finally:
        env_runner_group.ray = ray


def _same(value: object) -> object:
    return value


def _prepare(address: str | None) -> str:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    address = address or os.environ.get("RAY_ADDRESS") or read_ray_address() or "local"
    if (
        address == "local"
        and os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0") == "0"
    ):
        ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable when it was imported
    return address
