"""The size keys and layouts of well-known environments."""

import re
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from rllib_ina.spec.sizes import Size

Blocks = Mapping[str, Any]
Config = Mapping[str, Any]


class Known(NamedTuple):
    size_key: str | tuple[str, ...]
    default_size: Size | None = None  # None: the number of agents
    layout: Callable[[int, str, Config], Blocks] | None = None  # size, stem, env_config
    defaults: Config = MappingProxyType({})  # the arguments that the id stands for


def _cap(config: Config, kind: str) -> int | None:
    """In its masked mode mpe2 keeps a slot for every entity, whatever the cap."""
    return None if config.get("knn_mode") == "masked" else config.get(f"num_{kind}_neighbors")


def _slots(config: Config, kind: str, count: int) -> int:
    return _cap(config, kind) or count


def _nearest_first(config: Config, kind: str) -> bool:
    """Whether mpe2 sorts these entities by distance, so that a slot may hold one of any role."""
    return config.get("knn_mode") != "masked" and bool(_cap(config, kind) or config.get("radius"))


def _spread(n: int, stem: str, config: Config) -> Blocks:
    others = (_slots(config, "agent", n - 1), 2)
    landmarks = (_slots(config, "landmark", n), 2)
    return {"self": 4, "landmarks": landmarks, "others": others, "comm": others}


def _tag(n: int, stem: str, config: Config) -> Blocks:
    obstacles = (_slots(config, "landmark", config.get("num_obstacles", 2)), 2)
    blocks = {"self": 4, "obstacles": obstacles}
    is_predator = stem == "adversary"
    predators, prey = n - is_predator, config.get("num_good", 1) - (not is_predator)
    if cap := _cap(config, "agent"):
        return blocks | {"others": 4 * cap}
    if _nearest_first(config, "agent"):
        return blocks | dict.fromkeys(["others", "velocities"], (predators + prey, 2))
    return blocks | {"predators": (predators, 2), "prey": 2 * prey, "prey_velocity": 2 * prey}


def _adversary(n: int, stem: str, config: Config) -> Blocks:
    is_good = stem == "agent"
    blocks = {"goal": 2 * is_good, "landmarks": (_slots(config, "landmark", n), 2)}
    if _nearest_first(config, "agent"):
        return blocks | {"others": (_slots(config, "agent", n), 2)}
    return blocks | {"adversary": 2 * is_good, "agents": (n - is_good, 2)}


def _world_comm(n: int, stem: str, config: Config) -> Blocks:
    is_good = stem == "agent"
    forests, prey = config.get("num_forests", 2), config.get("num_good", 2) - is_good
    landmarks = config.get("num_obstacles", 1) + config.get("num_food", 2) + forests
    each = 5 if _nearest_first(config, "landmark") else 2  # a sorted landmark has a colour too
    blocks = {"self": 4 + each * _slots(config, "landmark", landmarks)}
    rest = forests + 4 * (not is_good)  # the forests that it is in, and the leader's message
    if cap := _cap(config, "agent"):
        return blocks | {"others": 5 * cap, "rest": 2 * cap + rest}
    if _nearest_first(config, "agent"):
        others = n + prey - (not is_good)
        return blocks | {
            "others": (others, 2),
            "roles": (others, 3),
            "forests": forests * is_good,
            "velocities": (others, 2),
            "rest": rest * (not is_good),
        }
    return blocks | {
        "leader": 2 * (stem != "leadadversary"),
        "predators": (n - 1 - (stem == "adversary"), 2),
        "rest": 4 * prey + rest,
    }


def _treasure(n: int, stem: str, config: Config) -> Blocks:
    kinds = config.get("num_deposits", 2)
    return {
        "self": 4 + kinds * (stem == "collector"),
        "others": (_slots(config, "agent", n + kinds - 1), 4 + 2 * kinds),
        "treasures": (_slots(config, "landmark", config.get("num_treasures", 6)), 2 + kinds),
    }


def _zombies(n: int, stem: str, config: Config) -> Blocks:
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


def _foraging(n: int, stem: str, config: Config) -> Blocks:
    player = 3 if config.get("observe_agent_levels", True) else 2  # row, column and level
    unseen = [-1, -1, 0]  # out of sight, or eaten
    food = {"count": config["max_num_food"], "features": 3, "padding": unseen}
    others = {"count": n - 1, "features": player, "padding": unseen[:player]}
    blocks = {"food": food, "self": {"features": player}, "others": others}
    return {name: block | {"position": [0, 1]} for name, block in blocks.items()}


def _warehouse(n: int, stem: str, config: Config) -> Blocks:
    cells = (2 * config.get("sensor_range", 1) + 1) ** 2
    return {"self": 8, "cells": cells * (7 + config.get("msg_bits", 0))}


def _vmas_navigation(n: int, stem: str, config: Config) -> Blocks:
    goals = 2 * (n if config.get("observe_all_goals") else 1)  # in order: one is its own
    return {
        "self": 4,
        "goals": goals,
        "lidar": config.get("n_lidar_rays", 12) * config.get("collisions", True),
    }


def _vmas_transport(n: int, stem: str, config: Config) -> Blocks:
    packages = config.get("n_packages", 1)
    return {"self": 4, "packages": (packages, 7) if packages > 1 else 7}


def _vmas_dispersion(n: int, stem: str, config: Config) -> Blocks:
    return {"self": 4, "food": (config.get("n_food", n), 3)}


def _vmas_spread(n: int, stem: str, config: Config) -> Blocks:
    return {"self": 4, "landmarks": (n, 2), "others": ((n - 1) * config.get("obs_agents", True), 2)}


KNOWN = {
    "ina/box_pushing": Known("n_agents", 2),
    "ina/pursuit": Known("n_agents", 4),
    "ina/waterworld": Known("n_agents", 3),
    "jaxmarl/HeuristicEnemySMAX": Known(("num_allies", "num_enemies"), (5, 5)),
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
VMAS = {  # the other scenarios' size key is n_agents, if they have one
    "vmas/dispersion": Known("n_agents", 4, _vmas_dispersion),
    "vmas/football": Known("n_blue_agents", 3),
    "vmas/navigation": Known("n_agents", 4, _vmas_navigation),
    "vmas/simple_spread": Known("n_agents", 3, _vmas_spread),
    "vmas/simple_tag": Known("num_adversaries", 3),
    "vmas/simple_world_comm": Known("num_adversaries", 4),
    "vmas/transport": Known("n_agents", 4, _vmas_transport),
}


def split_id(env: str) -> tuple[str | None, str]:
    """Gymnasium's "module:Name-v0" names the module that registers an id."""
    module, _, name = env.rpartition(":")
    return (module, name) if module and re.search(r"[-/]", name) else (None, env)


def known(env: object) -> Known | None:
    """What we know of a registry id, whatever its version."""
    if not isinstance(env, str):
        return None
    name = re.sub(r"[-_]v\d+$", "", split_id(env)[1])
    if found := re.match(r"Foraging-.*-(\d+)p-(\d+)f", name):
        return Known("players", int(found[1]), _foraging, {"max_num_food": int(found[2])})
    if name.startswith("rware-"):
        return Known("n_agents", None, _warehouse)
    return KNOWN.get(name) or VMAS.get(name)
