"""Opening what format 1 stored. Each function turns a part of it into today's form."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

State = dict[str, Any]

# Format 1's pickles name classes by their paths.
MOVED = {
    "rllib_ina.core": {},
    "rllib_ina.core.actions": {},
    "rllib_ina.core.layout": {},
    "rllib_ina.core.observations": {},
    "rllib_ina.core.team": {},
    "rllib_ina.core.replay": {"TeamReplayBuffer", "AdviceReplayBuffer"},
    "rllib_ina.core.schedule": {"Stage"},
    "rllib_ina.rllib.stock": {},
    "rllib_ina.rllib.stock.variants": {
        f"Growable{name}{end}" for name in ("PPO", "DQN", "SAC") for end in ("", "Config")
    },
}
DERIVED = {"Team", "Role", "Block", "Actions", "Observations", "Leaf"}
COLUMNS = {"present": "alive", "legal": "action_mask"}
# Newer settings, with the values under which old teams trained
ADDED: State = {"agent_bias": False, "compress_outliers": False, "padding_code": False}
ADDED |= {"memory": False, "encoders": None, "fcnet_activation": "relu"}
ADDED_TO_RULES: dict[str, State] = {  # by a setting that marks the rule
    "action_penalty": {"greedy_share": 0.0, "compare_options": False},
    "team_values": {"greedy_share": 0.0, "temperature": 0.0, "advantage_learning": 0.0},
}
RULES = {"actor_critic": "maddpg", "q_learning": "dqn"}


class Derived:
    """Stands for a pickled description of the team, which is read from the environment anew."""

    size: int

    def __new__(cls, *arguments: Any) -> Derived:
        return super().__new__(cls)


class OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name in MOVED[self.__name__]:
            return getattr(import_module("rllib_ina"), name)
        if name in DERIVED:
            return Derived
        raise AttributeError(name)


def answer_old_paths() -> None:
    """RLlib's and Tune's own loaders use plain pickle, so the old paths must be importable."""
    sys.modules.update({path: OldModule(path) for path in MOVED})


def upgrade_config(state: State) -> State:
    if not isinstance(team := state.get("_team"), Derived):
        return state
    for mark, added in ADDED_TO_RULES.items():
        state = state | added if mark in state else state
    return state | {"_team": None, "_fitted_size": team.size}


def upgrade_export(description: State, arrays: dict[str, np.ndarray]) -> None:
    for name in ("rule", "critic", "team_values"):
        del description["architecture"][name]
    description["architecture"] |= ADDED
    for role in range(len(description["team"]["roles"])):
        copies = len(arrays[f"{role}/average"])
        arrays[f"{role}/obs_units"] = np.stack([arrays.pop(f"{role}/standard")] * copies)
        for name in ("value_shift", "temperature"):
            arrays[f"{role}/{name}"] = np.zeros((copies, 1, 1), np.float32)
        arrays[f"{role}/value_scale"] = np.ones((copies, 1, 1), np.float32)


def upgrade_checkpoint(state: State) -> State:
    old = state["snapshot"]
    if "architecture" not in old:  # one of RLlib's own algorithms
        return state | {"due": None}
    board, trainer = dict(old["board"]), _trainer(old["learner"]["trainer"])
    progress = trainer["progress"]
    trainer["delays"] = {"steps_to_termination": board.pop("lifespan"), "rewards": {}}
    buffer = _buffer(old["learner"]["replay"], old["unlearned"])
    for fragment in old["unlearned"]:
        for clock in ("env_steps", "stage_steps", "new_steps"):
            progress[clock] += fragment["steps"]
        progress["has_absences"] |= not all(
            role["present"].all() and role["next_present"].all() for role in fragment["transitions"]
        )
    lengths = board.pop("lengths").astype(int)
    returns = board.pop("returns").reshape(len(lengths), len(board["agents"]))
    board["recent"] = {
        "returns": returns,
        "agent_steps": np.ones_like(returns) * lengths[:, None],
        "lengths": lengths,
        **dict.fromkeys(("terminated", "capped"), np.zeros(len(lengths), bool)),
        "infos": np.full(len(lengths), {}, object),
    }
    snapshot = {
        "structure": old["architecture"] | ADDED | {"rule": RULES[old["architecture"]["rule"]]},
        "learner": {"trainer": trainer, "buffer": buffer},
        "runner": old["runner"],
        "board": board,
        "judge": {},
        "iteration": old["iteration"],
    }
    return state | {"snapshot": snapshot, "due": None}


def _trainer(old: State) -> State:
    tensors, progress = old["tensors"], dict(old["progress"])
    progress |= {"has_inherited": progress.pop("has_resized"), "new_steps": 0, "is_one_stage": True}
    normalizers = []
    for models, blocks, rewards in zip(
        tensors["nets"], tensors["features"], tensors["rewards"], strict=True
    ):
        table = np.concatenate([np.zeros((6, 0)), *blocks.values()], 1)
        pinned = np.full((len(models["policy"]["online"]), 2, table.shape[1]), np.nan, np.float32)
        normalizers.append({"table": table, "pinned": pinned, "rewards": rewards})
    for models in (*tensors["nets"], *tensors["teachers"]):
        models["policy"]["temperature"] = np.zeros_like(models["policy"]["value_shift"])
    transfer = {"teachers": tensors["teachers"], "obs_units": [], "guarded": False}
    transfer |= {"students": old["students"], "half_lives": old["fading"]["half_lives"]}
    return {
        "models": tensors["nets"],
        "normalizers": normalizers,
        "transfer": transfer,
        "progress": progress,
        "trials": np.zeros((len(normalizers), 2, 3)),
    }


def _buffer(old: State, unlearned: list[State]) -> State:
    """Fragments that remote runners had delivered, and the learner not yet taken, join replay."""
    roles, added = [], old["added"]
    for r, columns in enumerate(old["columns"]):
        columns = dict(columns)
        if "advised_action" in columns:  # rows without advice held zeros
            advice = np.concatenate([columns["advised_action"], columns["advised_value"]], -1)
            columns["advised"] = advice.any(-1, keepdims=True).astype(np.float32)
        for name, rows in columns.items() if unlearned else ():
            new = [
                part["transitions"][r].get(name, np.zeros((part["steps"], *rows.shape[1:])))
                for part in unlearned
            ]
            oldest_first = np.roll(rows, -(old["added"] % max(1, len(rows))), 0)
            columns[name] = np.concatenate([oldest_first, *new], dtype=rows.dtype)
            added = len(columns[name])
        names = COLUMNS | {f"next_{was}": f"next_{now}" for was, now in COLUMNS.items()}
        roles.append({names.get(name, name): rows for name, rows in columns.items()})
    return {"added": added, "columns": roles}
