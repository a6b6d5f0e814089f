"""A run's folder: what was asked for, what was logged, and the checkpoints."""

import json
import math
from pathlib import Path
from typing import Any

from rllib_ina.inference import files

Row = dict[str, Any]


class RunFolder:
    """`progress.jsonl` has a row for each iteration, and `scores.jsonl` one for each scoring."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.latest = path / "latest"

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    def team(self, size: int) -> Path:
        return self.path / f"team_{size}"

    def last_checkpoint(self) -> Path | None:
        saved = [file.parent for file in self.path.glob(f"[!.]*/{files.DESCRIPTION}")]
        ours = [path for path in saved if path == self.latest or path.name.startswith("team_")]
        return max(
            ours,
            key=lambda p: (files.read_description(p)["env_steps"], p != self.latest),
            default=None,
        )

    def read_plan(self) -> Row:
        with files.reading(self.path / "run.json"):
            plan = json.loads((self.path / "run.json").read_bytes())
        files.check_version(plan, self.path)
        return plan

    def write_plan(self, plan: Row) -> None:
        text = json.dumps({"format_version": files.FORMAT_VERSION, **plan}, indent=1)
        with files.staged(self.path) as staging:
            (staging / "run.json").write_text(text, encoding="utf-8")

    def rows(self, log: str) -> list[Row]:
        """The rows of "progress" or "scores". A last line that a crash cut short is left out."""
        file = self.path / f"{log}.jsonl"
        with files.reading(file):
            lines = file.read_bytes().split(b"\n")[:-1] if file.exists() else []
            return [json.loads(line) for line in lines if line.strip()]

    def append(self, log: str, row: Row) -> None:
        row = {k: None if isinstance(x, float) and math.isnan(x) else x for k, x in row.items()}
        with (self.path / f"{log}.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def rewind(self, env_steps: int) -> None:
        """Drop what was logged after the checkpoint that a run resumes from."""
        with files.staged(self.path) as staging:
            for log in ("progress", "scores"):
                kept = (row for row in self.rows(log) if row["env_steps"] <= env_steps)
                text = "".join(json.dumps(row) + "\n" for row in kept)
                (staging / f"{log}.jsonl").write_text(text, encoding="utf-8")
