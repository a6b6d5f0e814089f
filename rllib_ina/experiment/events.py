"""A run's figures for TensorBoard."""

import math
import time
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2, summary_pb2

events: Any = event_pb2
summaries: Any = summary_pb2


class EventLog:
    """Writes in the caller's thread: `SummaryWriter`'s own thread dies on a full disk."""

    def __init__(self, folder: Path, env_steps: int) -> None:
        """TensorBoard drops what an earlier log holds after `env_steps`."""
        self._writer = EventsWriter(str(folder / "events"))
        self._write(env_steps + 1, session_log=events.SessionLog(status=events.SessionLog.START))

    def add(self, figures: Mapping[str, Any], env_steps: int) -> None:
        values = [
            summaries.Summary.Value(tag=name, simple_value=float(value))
            for name, value in figures.items()
            if isinstance(value, Real) and not math.isnan(value)
        ]
        self._write(env_steps, summary=summaries.Summary(value=values))

    def close(self) -> None:
        self._writer.close()

    def _write(self, step: int, **content: Any) -> None:
        self._writer.write_event(events.Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()
