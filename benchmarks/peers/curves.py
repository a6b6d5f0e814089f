"""What the peers that learn a task share: their flags, and a log of score against CPU time."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path


def options(description: str, **settings: object) -> Namespace:
    """`settings` are the peer's own flags, with their defaults."""
    parser = ArgumentParser(description=description)
    parser.add_argument("env")
    parser.add_argument("--cpu-seconds", type=float, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, required=True)
    for name, default in settings.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return parser.parse_args()


class Curve:
    """Its clock starts when it is made, so imports and set-up are left out."""

    def __init__(self, options: Namespace) -> None:
        self.options, self.start, self.rows = options, time.process_time(), []

    def add(self, env_steps: int, return_per_agent: float, scoring_seconds: float = 0) -> None:
        """Once the time is up, it writes scores.jsonl and ends the process."""
        self.start += scoring_seconds
        spent = round(time.process_time() - self.start, 2)
        row = {"env_steps": env_steps, "cpu_seconds": spent, "return_per_agent": return_per_agent}
        self.rows.append(json.dumps(row) + "\n")
        print(self.rows[-1], end="", flush=True)
        if spent >= self.options.cpu_seconds:
            self.options.out.mkdir(parents=True, exist_ok=True)
            (self.options.out / "scores.jsonl").write_text("".join(self.rows))
            sys.exit()
