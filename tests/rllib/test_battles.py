"""Sizes of several numbers, actions for entities, and stages that change the environment."""

import json
from pathlib import Path
from typing import ClassVar

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from ray.rllib.algorithms.ppo import PPOConfig

from rllib_ina import InputError, Stage, growable, load_team
from rllib_ina.cli.main import main
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.score import team_at
from rllib_ina.experiment import RunFolder
from rllib_ina.rllib.growth import factory_of
from toys import Signal, quick, score_of, train

KEYS = ("allies", "enemies")


class Battle(ParallelEnv):
    """Option 0 waits. Each step pays `prize` for shooting the weakest enemy."""

    metadata: ClassVar = {"name": "battle"}

    def __init__(self, allies=2, enemies=2, slots=None, prize=1.0, discrete=True):
        self.possible_agents = [f"marine_{i}" for i in range(allies)]
        self.enemies, self.options, self.prize = enemies, 1 + (slots or enemies), prize

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2 * len(self.possible_agents) + 2 * self.enemies,))

    def action_space(self, agent):
        return spaces.Discrete(self.options)

    def reset(self, seed=None, options=None):
        self.random, self.time = np.random.default_rng(seed), 0
        self.agents = list(self.possible_agents)
        return self.look({})

    def look(self, info):
        self.weak = self.random.integers(self.enemies)
        enemies = np.ones((self.enemies, 2))
        enemies[self.weak, 1] = 0.2
        obs = np.float32([*[1, 0.5] * len(self.possible_agents), *enemies.ravel()])
        info = info | {"action_mask": np.int8(np.arange(self.options) <= self.enemies)}
        return dict.fromkeys(self.agents, obs), dict.fromkeys(self.agents, info)

    def step(self, actions):
        assert all(0 <= action <= self.enemies for action in actions.values())
        self.time += 1
        hits = {agent: action == 1 + self.weak for agent, action in actions.items()}
        obs, infos = self.look({"is_success": all(hits.values()), "time": self.time, "map": "A"})
        over = dict.fromkeys(self.agents, self.time == 5)
        self.agents = [] if self.time == 5 else self.agents
        rewards = {agent: self.prize * hit for agent, hit in hits.items()}
        return obs, rewards, over, dict.fromkeys(over, False), infos


def layout(allies, enemies):
    return {"allies": (allies, 2), "enemies": (enemies, 2)}


def outright(allies, enemies):
    return {"allies": (allies, 2), "enemies": {"count": enemies, "features": 2, "first_option": 1}}


def battle(rule="dqn", layout=layout, **settings):
    return quick(Battle, rule, (2, 3), size_key=KEYS, layout=layout, gamma=0.0, **settings)


def weakest_is_shot(team, allies, enemies, **arguments):
    env = Battle(allies, enemies, **arguments)
    starts = ((env.reset(seed), env.weak) for seed in range(10))
    return all({*team.act(*start).values()} == {1 + weak} for start, weak in starts)


@pytest.mark.parametrize("rule", ["dqn", "ppo-discrete", "maddpg"])
def test_a_team_learns_to_pick_an_entity_and_picks_among_any_number(build, rule, tmp_path):
    algorithm = build(battle(rule))
    train(algorithm, 10)
    assert score_of(algorithm).min() == 5
    team = load_team(algorithm.save_to_path(tmp_path))
    assert weakest_is_shot(team, 4, 9) and weakest_is_shot(team, 3, 2)
    algorithm.resize((3, 6))
    assert score_of(algorithm).min() == 5
    result = train(algorithm, 2)["team"]
    assert (result["size"], result["num_agents"]) == ((3, 6), 3)
    assert result["info"].keys() == {"is_success", "time"} and result["info"]["time"] == 5
    assert algorithm.evaluate()["env_runners"]["info"] == {"is_success": 1, "time": 5}


@pytest.mark.parametrize("given", [layout, outright])
def test_padded_and_masked_options_learn(build, given):
    algorithm = build(battle(layout=given, env_config={"slots": 8}, judging_share=0))
    train(algorithm, 8)
    assert score_of(algorithm).min() == 5
    algorithm.resize((2, 4))
    train(algorithm, 12)
    assert weakest_is_shot(algorithm.trained_team(), 2, 4, slots=8)


def test_options_follow_a_set_only_if_no_other_grows_with_them(build):
    role = describe(EnvFactory(Battle, size_key=KEYS, layout=layout), (2, 3)).roles[0]
    assert (role.option_set.name, role.option_set.first_option) == ("enemies", 1)
    twins = {"size_key": lambda n: dict.fromkeys(KEYS, n), "layout": lambda n: layout(n, n)}
    with pytest.raises(InputError, match="first_option"):
        build(quick(Battle, "dqn", **twins)).add_agents(1)
    with pytest.raises(InputError, match="does not fit"):
        describe(EnvFactory(Battle, {"slots": 1}, KEYS, outright), (2, 3))


def test_a_stock_algorithm_refuses_actions_that_grow():
    config = growable(
        PPOConfig().environment(Battle).env_runners(num_env_runners=0),
        size=(2, 2),
        size_key=KEYS,
        layout=layout,
        schedule=[Stage((2, 3), 100)],
    )
    with pytest.raises(InputError, match="whose actions can grow"):
        config.build_algo()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"team_size": 2}, "one number for each size key"),
        ({"layout": lambda n: {}}, "an argument for each"),
        ({"growth_schedule": [Stage(at_env_steps=5)]}, "size, env_config or both"),
        ({"growth_schedule": [Stage(None, 5, env_config={"enemies": 4})]}, "sizes the team"),
        ({"growth_schedule": [Stage(None, 5, env_config={"price": 4})]}, "prize"),
    ],
)
def test_a_wrong_size_or_stage_is_refused_before_training(build, settings, message):
    with pytest.raises(InputError, match=message):
        build(battle().update_from_dict(settings))


def test_stages_change_arguments_and_a_checkpoint_holds_its_own(build, tmp_path):
    schedule = [
        Stage(at_env_steps=96, env_config={"prize": 2.0}),
        Stage((3, 4), 192),
        Stage((2, 3), 288, env_config={"prize": 3.0}),
    ]
    config = battle(growth_schedule=schedule, judging_share=0)
    algorithm, seen, saved = build(config), [], []
    for iteration in range(4):
        saved.append(algorithm.save_to_path(tmp_path / str(iteration)))
        algorithm.train()
        seen.append((algorithm.team.size, algorithm.config.env_config["prize"]))
    assert seen == [((2, 3), 2), ((3, 4), 2), ((2, 3), 3), ((2, 3), 3)]
    algorithm.restore_from_path(saved[0])
    assert "prize" not in algorithm.config.env_config
    for other in (build(config), type(algorithm).from_checkpoint(saved[2])):
        other.restore_from_path(saved[2])
        other.train()
        assert (other.team.size, other.config.env_config["prize"]) == seen[2]
        assert other.train()["env_runners"]["episode_return_max"] % 3 == 0
        other.stop()


def test_the_command_line_takes_such_sizes_and_stages(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    env = ["--size-key", "allies,enemies", "--layout", "test_battles:layout"]
    command = [
        *("train", "test_battles:Battle", *env, "--algo", "team-dqn", "--out", "run"),
        *("--steps", "1200", "--episodes", "5", "--seed", "0", "--stage-arg", "3:prize=2"),
        *("--team", "2x3, 3 x 4,2X3"),
    ]
    assert main(command) == 0
    assert main([*command[:-1], "2x3,3x4,2x3,2x3", "--resume"]) == 0
    names = ["team_2x3", "team_2x3_2", "team_2x3_3", "team_3x4"]
    assert sorted(path.name for path in Path("run").glob("team_*")) == names
    finals = [(row["size"], row["return_per_agent"]) for row in RunFolder("run").final_rows()]
    assert finals == [((2, 3), 5), ((3, 4), 5), ((2, 3), 10), ((2, 3), 10)]

    other = ["run", "--team", "4x7", "--env", "test_battles:Battle"]
    capsys.readouterr()
    assert main(["eval", *other, "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["size"], figures["info"]) == ([4, 7], {"is_success": 1, "time": 5})
    assert main(["export", *other, "--onnx", "--out", "export"]) == 0
    obs, infos = (env := Battle(4, 7)).reset(0)
    inputs = {
        "marine/observation": np.array([list(obs.values())]),
        "marine/action_mask": np.float32([[info["action_mask"] for info in infos.values()]]),
    }
    [actions] = onnxruntime.InferenceSession("export/team.onnx").run(None, inputs)
    assert (actions == 1 + env.weak).all() and weakest_is_shot(load_team("export"), 4, 7)


class Squads(Signal):
    """Enemies show the sign. Two sizes of as many units have as many numbers."""

    def __init__(self, allies=2, enemies=3, discrete=True):
        super().__init__(allies, discrete)
        self.counts = {"allies": allies, "enemies": enemies}

    def observation_space(self, agent):
        return spaces.Dict({k: spaces.Box(-1, 1, (n, 2)) for k, n in self.counts.items()})

    def observe(self, agent):
        rows = {k: np.float32(self.random.choice([-1, 1], (n, 2))) for k, n in self.counts.items()}
        rows["enemies"][:, 0] = self.signs[agent]
        return rows


def test_a_team_tells_apart_two_sizes_with_as_many_numbers(build):
    config = quick(Squads, "maddpg", (2, 3), layout=None, size_key=("allies", "enemies"))
    train(algorithm := build(config), 2)
    trained, factory = algorithm.trained_team(), factory_of(algorithm.config)
    seen = Squads(3, 2).reset(seed=0)[0]
    fitted = team_at(trained, factory, (3, 2))
    assert [block.count for block in fitted.team.roles[0].blocks] == [3, 2]
    np.testing.assert_equal(trained.act(seen), fitted.act(seen))
    with pytest.raises(InputError, match="already has size 2x3"):
        algorithm.resize((2, 3))
