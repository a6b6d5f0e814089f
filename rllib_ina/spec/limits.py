"""The stated limits. Input past one is refused at once."""

from pathlib import Path

import psutil

from rllib_ina.errors import InputError

MAX_TEAM_SIZE = 4096  # for a size, and for the number of agents
MAX_SEED = 2**32 - 1  # numpy's
MAX_EPISODE_STEPS = 10_000  # by default, scoring ends an episode here
MEMORY_SHARE = 0.8
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_team_size(size: int, what: str = "The team's size") -> None:
    if size > MAX_TEAM_SIZE:
        raise InputError(f"{what} is {size:,}, and the limit is {MAX_TEAM_SIZE:,}.")


def usable_memory() -> int:
    """The bytes that training may plan on: a share of the machine's, or of a cap on the process."""
    caps = [psutil.virtual_memory().total]
    if psutil.LINUX:
        caps.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    texts = [file.read_text().strip() for file in map(Path, CGROUP_LIMITS) if file.is_file()]
    caps += [int(text) for text in texts if text.isdigit()]
    return int(MEMORY_SHARE * min(cap for cap in caps if cap > 0))
