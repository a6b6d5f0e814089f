"""Starting Ray for users who have not."""

import logging
import os

import ray
from ray._private import ray_constants
from ray._private.utils import read_ray_address


def start_ray(address: str | None = None) -> None:
    """Join the cluster that the user names or has started; else start Ray on loopback, quietly."""
    if ray.is_initialized():
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    address = address or os.environ.get("RAY_ADDRESS") or read_ray_address() or "local"
    if address != "local":
        ray.init(address, logging_level=logging.ERROR)
        return
    if os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0") == "0":
        ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable when it was imported
    ray.init("local", include_dashboard=False, logging_level=logging.ERROR)
