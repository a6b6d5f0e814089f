"""How far each role of a finished run leads random play and the best constant action.

Adds leads.jsonl to the run's folder. A role's teammates play as trained, its opponents at random.
"""

from argparse import ArgumentParser
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import torch

from rllib_ina import load_team
from rllib_ina.env.baselines import random_actions
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.score import score, team_and_play
from rllib_ina.experiment import RunFolder
from rllib_ina.experiment.record import Row
from rllib_ina.spec.team import Arrays, Role

RIVALS = ("mpe/simple_tag", "mpe/simple_adversary")  # whose roles are opponents
EPISODES = 200
ROUNDS = (8, 40, EPISODES)  # in a slow environment, a baseline that is far behind stops early
FAR = 6  # standard errors
CONTENDERS = 3  # the constant actions that go on after the first round
Way = str | tuple[float, ...]  # "trained", "random" or a constant action


def constants(role: Role) -> list[Way]:
    """Every discrete action or, of a box, the lowest, middle and highest value on each axis."""
    if role.actions.choices:
        picks = product(*(np.eye(options) for options in role.actions.choices))
        return [tuple(np.concatenate(pick)) for pick in picks]
    return list(product((-1.0, 0.0, 1.0), repeat=role.actions.width))


def errors_ahead(ours: np.ndarray, theirs: np.ndarray) -> float:
    error = np.sqrt(sum(x.var(ddof=1) / len(x) for x in (ours, theirs)))
    return float((ours.mean() - theirs.mean()) / error)


def leads(checkpoint: Path) -> list[Row]:
    trained = load_team(checkpoint)
    factory, size = (
        EnvFactory(trained.origin["env"], trained.origin["env_config"]),
        trained.origin["size"],
    )
    team, play = team_and_play(trained, factory, size)
    rounds = (EPISODES,) if factory.env.startswith("mpe/") else ROUNDS

    @cache
    def returns(ways: tuple[Way, ...], episodes: int) -> np.ndarray:
        random = np.random.default_rng(0)

        def mixed(obs: list[Arrays]) -> list[Arrays]:
            actions = play(obs)
            for r, way in enumerate(ways):
                if way == "random":
                    actions[r]["action"] = random_actions(team.roles[r], obs[r], random)
                elif way != "trained":
                    actions[r]["action"] = np.full_like(actions[r]["action"], way)
            return actions

        return score(factory, size, team, mixed, episodes).returns

    def played(r: int, way: Way, episodes: int) -> np.ndarray:
        rest = "random" if factory.env.startswith(RIVALS) else "trained"
        ways = tuple(way if other == r else rest for other in range(len(team.roles)))
        return returns(ways, episodes)[:, team.positions[r]].mean(1)

    def baseline(r: int, way: Way, ours: np.ndarray) -> np.ndarray:
        for episodes in rounds:
            if errors_ahead(ours, theirs := played(r, way, episodes)) > FAR:
                break
        return theirs

    rows = []
    for r, role in enumerate(team.roles):
        ours = played(r, "trained", EPISODES)
        best_first = sorted(constants(role), key=lambda way: -played(r, way, rounds[0]).mean())
        others = [baseline(r, way, ours) for way in ("random", *best_first[:CONTENDERS])]
        rows.append(
            {
                "size": team.size,
                "role": role.name,
                "agents": len(role.agents),
                "env_steps": trained.env_steps,
                "trained": ours.mean(),
                "random": others[0].mean(),
                "constant": max(x.mean() for x in others[1:]),
                "errors_ahead": min(errors_ahead(ours, x) for x in others),
            }
        )
    return rows


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    folder = RunFolder(parser.parse_args().run)
    torch.set_num_threads(1)
    found = [row for size in folder.read_record().sizes for row in leads(folder.team(size))]
    (folder.path / "leads.jsonl").unlink(missing_ok=True)
    for row in found:
        print(row)
        folder.append("leads", row)
