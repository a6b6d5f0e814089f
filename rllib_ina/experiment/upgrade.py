"""Reading the run folders of format 1, whose record says nothing of the run's progress."""

from pathlib import Path

from rllib_ina.experiment.record import LATEST, Record, Row, team_name
from rllib_ina.inference import files

# Format 1 recorded every algorithm's settings for each of them, and two that follow from its name.
IMPLIED = {"rule", "critic"}
ADVICE = {"advice_weight", "advice_half_life", "advise_values", "frozen_teachers"}
Q_LEARNING = {"lr", "epsilon", "epsilon_unit", "double_q", "team_values"}
ACTOR_CRITIC = {"actor_lr", "critic_lr", "exploration_noise", "action_penalty", "critic_warmup"}
UNUSED = {
    "MADDPGINA": Q_LEARNING,
    "MADDPG": Q_LEARNING | ADVICE,
    "DyMACL": Q_LEARNING | ADVICE | {"teammate_actions"},
    "TeamDQN": ACTOR_CRITIC | {"teammate_actions", "advise_values"},
}
# These defaults counted lifetime steps. "auto" has taken their place.
SCHEDULES = {
    "actor_lr": [[0, 1.5e-3], [300_000, 1.5e-3], [500_000, 2e-4]],
    "exploration_noise": [[0, 0.5], [500_000, 0.2]],
    "epsilon": [[0, 1.0], [30_000, 0.05]],
}


def from_format_1(saved: Row, path: Path, logged: list[Row]) -> Record:
    """The record, with the progress that the checkpoints and the `logged` rows show."""
    record = Record(**saved)
    for name in IMPLIED | UNUSED.get(record.algorithm, set()):
        record.settings.pop(name, None)
    for name, default in SCHEDULES.items():
        if record.settings.get(name) == default:
            del record.settings[name]
    finals = {row["size"]: row["env_steps"] for row in logged if row.get("final")}
    reached = {row["size"] for row in logged}
    for stage, size in enumerate(record.sizes):
        # The final score was logged before the save, and the curve drawn after the last save.
        went_on = reached & {*record.sizes[stage + 1 :]} or (path / "curve.png").exists()
        if size not in finals or not (went_on or _is_checkpoint(path / team_name(size))):
            break
        record.ends.append(finals[size])
    record.newest = record.last_finished
    if _is_checkpoint(path / LATEST):
        env_steps = files.read_description(path / LATEST)["env_steps"]
        if not record.ends or env_steps > record.ends[-1]:
            record.newest = LATEST
    return record


def _is_checkpoint(folder: Path) -> bool:
    """An export, which a user may have written here, has no training state."""
    return all((folder / name).is_file() for name in ("team.json", "algorithm_state.pkl"))
