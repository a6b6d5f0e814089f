"""The size keys and layouts of well-known environments."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Blocks = Mapping[str, Any]


class Known(NamedTuple):
    size_key: str
    default_size: int
    layout: Callable[[int, str, Mapping[str, Any]], Blocks] | None = None  # size, stem, env_config


def _seen(config: Mapping[str, Any], kind: str, count: int) -> int:
    """mpe2 shows a fixed number of neighbours where that is set, and otherwise all."""
    return config.get(f"num_{kind}_neighbors") or count


def _spread(n: int, stem: str, config: Mapping[str, Any]) -> Blocks:
    others = (_seen(config, "agent", n - 1), 2)
    landmarks = (_seen(config, "landmark", n), 2)
    return {"self": 4, "landmarks": landmarks, "others": others, "comm": others}


def _tag(n: int, stem: str, config: Mapping[str, Any]) -> Blocks:
    obstacles = (_seen(config, "landmark", config.get("num_obstacles", 2)), 2)
    if neighbours := config.get("num_agent_neighbors"):
        return {"self": 4, "obstacles": obstacles, "others": 4 * neighbours}
    is_predator = stem == "adversary"
    prey = config.get("num_good", 1) - (not is_predator)
    return {
        "self": 4,
        "obstacles": obstacles,
        "predators": (n - is_predator, 2),
        "prey": 2 * prey,
        "prey_velocity": 2 * prey,
    }


def _adversary(n: int, stem: str, config: Mapping[str, Any]) -> Blocks:
    is_good = stem == "agent"
    blocks = {"goal": 2 * is_good, "landmarks": (_seen(config, "landmark", n), 2)}
    if neighbours := config.get("num_agent_neighbors"):
        return blocks | {"others": (neighbours, 2)}
    return blocks | {"adversary": 2 * is_good, "agents": (n - is_good, 2)}


def _world_comm(n: int, stem: str, config: Mapping[str, Any]) -> Blocks:
    is_good = stem == "agent"
    landmarks = sum(config.get(f"num_{k}", d) for k, d in [("obstacles", 1), ("food", 2)])
    forests, prey = config.get("num_forests", 2), config.get("num_good", 2) - is_good
    return {
        "self": 4 + 2 * (landmarks + forests),
        "leader": 2 * (stem != "leadadversary"),
        "predators": (n - 1 - (stem == "adversary"), 2),
        "rest": 4 * prey + forests + 4 * (not is_good),
    }


def _zombies(n: int, stem: str, config: Mapping[str, Any]) -> Blocks:
    row = 11 if config.get("obs_method") == "vector-masked" else 5
    knights = (config.get("num_knights", 2), row)
    return {
        "self": row,
        "archers": (n, row),
        "knights": knights,
        "swords": knights,
        "arrows": (config.get("max_arrows", 10), row),
        "zombies": (config.get("max_zombies", 10), row),
    }


def _treasure(n: int, stem: str, config: Mapping[str, Any]) -> Blocks:
    kinds = config.get("num_deposits", 2)
    return {
        "self": 4 + kinds * (stem == "collector"),
        "others": (_seen(config, "agent", n + kinds - 1), 4 + 2 * kinds),
        "treasures": (_seen(config, "landmark", config.get("num_treasures", 6)), 2 + kinds),
    }


KNOWN = {
    "ina/box_pushing": Known("n_agents", 2),
    "ina/pursuit": Known("n_agents", 4),
    "ina/waterworld": Known("n_agents", 3),
    "mpe/simple_spread": Known("N", 3, _spread),
    "mpe/simple_tag": Known("num_adversaries", 3, _tag),
    "mpe/simple_adversary": Known("N", 2, _adversary),
    "mpe/simple_formation": Known("N", 4),
    "mpe/simple_line": Known("N", 4),
    "mpe/simple_world_comm": Known("num_adversaries", 4, _world_comm),
    "mpe/collect_treasure": Known("num_collectors", 6, _treasure),
    "sisl/multiwalker": Known("n_walkers", 3),
    "sisl/pursuit": Known("n_pursuers", 8),
    "butterfly/knights_archers_zombies": Known("num_archers", 2, _zombies),
    "butterfly/pistonball": Known("n_pistons", 20),
}


def known(env: object) -> Known | None:
    """What we know of a registry id, whatever its version."""
    return KNOWN.get(re.sub(r"-v\d+$", "", env)) if isinstance(env, str) else None
