"""Roles that a script or a saved team plays."""

import json

import numpy as np
import pytest
from ray.rllib.algorithms.ppo import PPOConfig

from rllib_ina import InputError, growable
from rllib_ina.cli.main import main
from toys import RULES, Signal, layout, quick, train


class Chase(Signal):
    """All see the prey's sign. Hunters earn 1 for going the prey's way."""

    def name_agents(self, count):
        return [*(f"hunter_{i}" for i in range(count - 1)), "prey_0"]

    def observe(self, agent):
        return super().observe("prey_0")

    def reward(self, agent, actions):
        goal = self.signs[agent] if agent == "prey_0" else self.lean(actions["prey_0"])
        return self.lean(actions[agent]) * np.sign(goal)


def contrary(observation):
    return int(observation[0] < 0)


def obedient(observation):
    return int(observation[0] > 0)


def chase(rule="dqn", **settings):
    return quick(Chase, rule, env_config={"discrete": True}, **settings)


@pytest.mark.parametrize("rule", RULES)
def test_a_team_learns_against_a_script_through_a_growth(build, rule):
    algorithm = build(chase(rule).team(fixed_roles={"prey": contrary}))
    train(algorithm, 5)
    algorithm.add_agents(1)
    assert algorithm.train()["team"]["info"] == {"prey_return": -5}
    assert algorithm.agent_ids == ["hunter_0", "hunter_1"]
    assert algorithm.evaluate()["env_runners"]["return_per_agent"] == 5


def test_a_saved_team_or_a_pool_that_gains_members_plays_a_role(build, tmp_path):
    def prey_returns(algorithm):
        return set(
            x["prey_return"] for x in (train(algorithm, 2) and algorithm._board.recent.infos)
        )

    for name, script in {"good": obedient, "bad": contrary}.items():
        hunters = build(chase().team(fixed_roles={"prey": script}))
        train(hunters, 4)
        hunters.save_to_path(tmp_path / "pool" / name)  # a hunter plays the prey as its script did
        if name == "good":
            assert prey_returns(build(chase(fixed_roles={"prey": hunters.trained_team()}))) == {5}
            pooled = build(chase(fixed_roles={"prey": tmp_path / "pool"}))
            assert prey_returns(pooled) == {5}
    assert prey_returns(pooled) == {5, -5}


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({"pray": contrary}, "no role 'pray'.*'prey'"),
        ({"prey": contrary, "hunter": contrary}, "nobody is left"),
        ({"prey": 3}, "takes a function"),
        ({"prey": "nowhere"}, "does not exist"),
    ],
)
def test_a_wrong_fixed_role_is_refused(fixed, message):
    with pytest.raises(InputError, match=message):
        chase(fixed_roles=fixed).build_algo()


def test_the_command_line_trains_against_a_script_and_scores_against_another(tmp_path, capsys):
    env, role = f"{__name__}:Chase", ["--fixed-role", f"prey={__name__}:contrary"]
    options = ["--team", "2", "--steps", "8k", "--env-arg", "discrete=true", "--episodes", "4"]
    assert main(["train", env, *options, *role, "--seed", "0", "--out", str(tmp_path)]) == 0
    capsys.readouterr()
    evaluate = ["eval", str(tmp_path), "--env", env, "--json"]
    assert main([*evaluate, "--fixed-role", f"prey={__name__}:obedient"]) == 0
    assert json.loads(capsys.readouterr().out)["return_per_agent"] == -5
    assert main(evaluate) == 2 and "If its role was fixed" in capsys.readouterr().err


@pytest.mark.slow
def test_a_stock_algorithm_has_fixed_roles_too(build):
    config = PPOConfig().environment(Chase, env_config={"discrete": True}).debugging(seed=0)
    config.training(train_batch_size_per_learner=200, num_epochs=8, lr=1e-2, gamma=0.1)
    config.env_runners(num_env_runners=0).rl_module(model_config={"fcnet_hiddens": [16]})
    algorithm = build(growable(config, size=2, layout=layout, fixed_roles={"prey": contrary}))
    train(algorithm, 4)
    algorithm.add_agents(1)
    assert algorithm.train()["team"]["return_per_agent"] > 3
