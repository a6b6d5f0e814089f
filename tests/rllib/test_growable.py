"""Growth for RLlib's own PPO, DQN and SAC, on real Ray."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from ray import tune
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import (
    FlattenObservations,
    MeanStdFilter,
    PrevActionsPrevRewards,
)
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModule, RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.utils.replay_buffers import MultiAgentEpisodeReplayBuffer

from rllib_ina import Stage, growable
from rllib_ina.compat.ray import start_ray
from rllib_ina.env.copies import Copy
from rllib_ina.env.factory import EnvFactory
from rllib_ina.errors import InputError
from rllib_ina.rllib.growable import runner
from rllib_ina.rllib.growable.env import ParallelAdapter

pytestmark = pytest.mark.slow

SPREAD = "mpe/simple_spread-v4"
# Where the 12 numbers that one of two agents sees are among the 18 that one of three sees.
KEPT = [0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 14, 15]


class Ranks(ParallelEnv):
    """Agent 1 earns most, whatever it does. Its Dict's keys are not in sorted order."""

    def __init__(self, n_agents=2, dies_at=None):
        self.metadata, self.dies_at = {}, dies_at
        self.possible_agents = [f"agent_{i}" for i in range(n_agents)]
        parts = [("self", spaces.Box(0, 9, (1,))), ("others", spaces.Box(0, 9, (n_agents - 1, 2)))]
        self.space = spaces.Dict(parts)

    def observation_space(self, agent):
        return self.space

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return {a: self.space.sample() for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        self.time += 1
        acted = self.agents
        dead = {a: a == "agent_0" and self.time == self.dies_at for a in acted}
        late = {a: self.time == 4 and not dead[a] for a in acted}
        self.agents = [a for a in acted if not (dead[a] or late[a])]
        rewards = {a: float(a == "agent_1") for a in acted}
        return {a: self.space.sample() for a in acted}, rewards, dead, late, {a: {} for a in acted}


class Plain(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.layer = torch.nn.Linear(self.observation_space.shape[0], self.action_space.n + 1)

    def read(self, observations):
        return self.layer(observations)

    def _forward(self, batch, **kwargs):
        return {"action_dist_inputs": self.read(batch["obs"])[:, 1:]}

    def compute_values(self, batch, embeddings=None):
        return self.read(batch["obs"])[:, 0]


class Centred(Plain):
    """Its tensors have shapes that can be widened, but every column affects the others."""

    def read(self, observations):
        return self.layer(observations - observations.mean(-1, keepdim=True))


class Gated(Plain):
    def setup(self):
        super().setup()
        self.gate = torch.nn.Parameter(torch.ones(self.observation_space.shape))


class Totals(ConnectorV2):
    def __call__(self, *, batch, **kwargs):
        return batch

    def get_state(self, *args, **kwargs):
        return {"totals": np.zeros(spaces.flatdim(self.input_observation_space))}


def small(kind=PPOConfig, env=SPREAD, each=False):
    config = kind().environment(env).env_runners(num_env_runners=0).debugging(seed=0)
    config.rl_module(model_config={"fcnet_hiddens": [8], "head_fcnet_hiddens": []})
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=20)
    if env == SPREAD:
        config.environment(env_config={"max_cycles": 6, "continuous_actions": kind is SACConfig})
    if each:
        config.multi_agent(policies={"agent_0", "agent_1"}, policy_mapping_fn=lambda a, _: a)
    if kind is PPOConfig:
        return config.training(train_batch_size_per_learner=20, minibatch_size=20, num_epochs=1)
    return config.env_runners(rollout_fragment_length=5).training(
        train_batch_size_per_learner=8,
        num_steps_sampled_before_learning_starts=10,
        replay_buffer_config={"capacity": 32},
    )


@pytest.fixture
def reopen(request):
    def reopen(path):
        algo = Algorithm.from_checkpoint(path)
        request.addfinalizer(algo.stop)
        return algo

    return reopen


def learner(algo):
    return algo.learner_group._learner


def trained(algo, agent):
    return learner(algo).module[algo.config.module_of[agent]]


@torch.no_grad()
def outputs(algo, agent, observations):
    """What the agent's networks say: in the learner, and in the runner where it acts."""
    module, batch = trained(algo, agent), {"obs": observations}
    acting = algo.get_module(agent)
    if isinstance(algo.config, DQNConfig):
        heads = module.compute_q_values, module.forward_target, acting.compute_q_values
        return [head(batch)["qf_preds"] for head in heads]
    policy = [m.forward_inference(batch)["action_dist_inputs"] for m in (module, acting)]
    if isinstance(algo.config, PPOConfig):
        return [*policy, module.compute_values(batch)]
    pair = batch | {"actions": torch.linspace(-1, 1, 5).expand(4, 5)}
    return [*policy, module.compute_q_values(pair), module.forward_target(pair)]


def moments(algo, agent):
    optimizers = learner(algo).get_optimizers_for_module(algo.config.module_of[agent])
    return [
        optimizer.state[parameter]["exp_avg"].clone()
        for _, optimizer in optimizers
        for parameter in optimizer.param_groups[0]["params"]
        if parameter in optimizer.state
    ]


def coefficient(algo, agent):
    name = "curr_log_alpha" if isinstance(algo.config, SACConfig) else "curr_kl_coeffs_per_module"
    values = getattr(learner(algo), name, None)
    return None if values is None else values[algo.config.module_of[agent]].item()


def same(one, other):
    return all(torch.allclose(a, b, atol=1e-6) for a, b in zip(one, other, strict=True))


def weights(algo, agent):
    return [x.detach().clone() for x in trained(algo, agent).parameters()]


@pytest.mark.parametrize("each", [False, True], ids=["shared", "each"])
@pytest.mark.parametrize("kind", [PPOConfig, DQNConfig, SACConfig])
def test_growth_keeps_what_old_agents_know(build, kind, each):
    algo = build(growable(small(kind, each=each), size=2))
    start = coefficient(algo, "agent_0")
    steps = algo.train()["num_env_steps_sampled_lifetime"]
    wide, old = torch.randn(4, 18), algo.agent_ids
    before = {agent: outputs(algo, agent, wide[:, KEPT]) for agent in old}
    adam, learned = moments(algo, "agent_0"), coefficient(algo, "agent_0")

    algo.add_agents(1)
    assert algo.agent_ids == ["agent_0", "agent_1", "agent_2"]
    assert len(learner(algo).module) == (3 if each else 1)
    assert all(same(before[agent], outputs(algo, agent, wide)) for agent in old)
    assert any(same(before[agent], outputs(algo, "agent_2", wide)) for agent in old)
    assert coefficient(algo, "agent_0") == learned and (kind is DQNConfig or learned != start)
    assert kind is PPOConfig or algo.local_replay_buffer.get_num_timesteps() == 0

    algo.remove_agents(1)
    assert all(same(before[agent], outputs(algo, agent, wide[:, KEPT])) for agent in old)
    assert adam and same(adam, moments(algo, "agent_0"))

    algo.resize(3)
    cloned, result = weights(algo, "agent_2"), algo.train()
    assert not same(cloned, weights(algo, "agent_2"))
    assert result["num_env_steps_sampled_lifetime"] == 2 * steps
    assert result["team"]["size"] == 3 and result["team"]["newcomer_return"] < 0


def test_newcomer_clones_the_best_teammate_and_connectors_keep_their_state(build):
    config = growable(small(env=Ranks, each=True), size=2).env_runners(
        env_to_module_connector=lambda *_: [
            FlattenObservations(multi_agent=True),
            MeanStdFilter(multi_agent=True),
        ]
    )
    algo = build(config)
    algo.train()
    filters = algo.env_runner._env_to_module[1]._filters
    mean, wide = filters["agent_1"].running_stats.mean.copy(), torch.randn(4, 5)
    best = outputs(algo, "agent_1", wide[:, [0, 1, 4]])  # flattened, "others" precede "self"

    algo.add_agents(1)
    assert same(best, outputs(algo, "agent_2", wide))
    assert same(moments(algo, "agent_1"), moments(algo, "agent_2"))
    assert not same(moments(algo, "agent_0"), moments(algo, "agent_2"))
    filters = algo.env_runner._env_to_module[1]._filters
    for agent in ("agent_1", "agent_2"):
        np.testing.assert_allclose(filters[agent].running_stats.mean, mean[[0, 1, 0, 1, 2]])
    assert algo.train()["team"]["return_per_agent"] == pytest.approx(4 / 3)


def test_schedule_with_callbacks_rates_and_frozen_modules(build):
    class Sizes(RLlibCallback):
        def on_algorithm_init(self, **kwargs):
            self.seen = []

        def on_train_result(self, *, result, **kwargs):
            self.seen.append(result["team"]["size"])

    config = growable(small(each=True), size=2, schedule=[Stage(size=3, at_env_steps=20)])
    config.callbacks(Sizes).multi_agent(policies_to_train=["agent_1"])
    algo = build(config.training(lr=[[0, 0.01], [40, 0.002]]))
    algo.train()
    assert learner(algo).get_optimizer("agent_2").param_groups[0]["lr"] == pytest.approx(0.006)
    before = {agent: weights(algo, agent) for agent in algo.agent_ids}
    algo.train()
    assert algo.callbacks[0].seen == [2, 3]
    assert [same(before[a], weights(algo, a)) for a in algo.agent_ids] == [True, False, False]


def test_learning_waits_for_replay_to_refill(build):
    config = small(DQNConfig).training(
        num_steps_sampled_before_learning_starts=25,
        replay_buffer_config={"alpha": 0.5},  # prioritised, and three agents overfill its trees
    )
    algo = build(growable(config, size=2))
    algo.train(), algo.train()
    algo.add_agents(1)
    assert algo.env_runner.num_env_steps_sampled_lifetime == 40  # what ε is read from
    before = weights(algo, "agent_0")
    algo.train()
    assert same(before, weights(algo, "agent_0"))
    algo.train()
    assert not same(before, weights(algo, "agent_0"))
    assert algo.local_replay_buffer._alpha == 0.5
    assert algo.local_replay_buffer.get_num_timesteps() <= 32


@pytest.mark.parametrize("kind", [PPOConfig, DQNConfig, SACConfig])
def test_checkpoint_of_a_grown_team(build, reopen, kind, tmp_path):
    config = growable(small(kind, each=True), size=2, schedule=[Stage(size=3, at_env_steps=20)])
    algo, seen = build(config), torch.randn(4, 18)
    algo.train(), algo.train()
    path = algo.save_to_path(tmp_path)
    saved = outputs(algo, "agent_2", seen), moments(algo, "agent_2"), coefficient(algo, "agent_2")
    module = RLModule.from_checkpoint(Path(path, "learner_group/learner/rl_module/agent_2"))
    assert same(weights(algo, "agent_2")[:2], list(module.parameters())[:2])

    algo.train()
    smaller = build(config)
    for target in (algo, smaller):
        target.restore_from_path(path)
    for restored in (algo, smaller, reopen(path)):
        assert same(saved[0], outputs(restored, "agent_2", seen))
        assert same(saved[1], moments(restored, "agent_2"))
        assert saved[2] == coefficient(restored, "agent_2")
        assert kind is PPOConfig or restored.local_replay_buffer.get_num_timesteps() == 20
        result = restored.train()  # and replay overflows
        assert (result["training_iteration"], result["num_env_steps_sampled_lifetime"]) == (3, 60)


def test_checkpoint_with_other_modules_is_refused(build, tmp_path):
    path = build(growable(small(each=True), size=3)).save_to_path(tmp_path)
    algo = build(growable(small(), size=2))
    before = weights(algo, "agent_0")
    with pytest.raises(InputError, match="other modules"):
        algo.restore_from_path(path)
    assert same(before, weights(algo, "agent_0"))


def test_remote_runners_get_the_grown_weights(build):
    config = growable(small(each=True), size=2).env_runners(
        num_env_runners=1,
        num_cpus_per_env_runner=0,
        env_to_module_connector=lambda *_: MeanStdFilter(multi_agent=True),
    )
    algo = build(config.evaluation(evaluation_num_env_runners=1, evaluation_duration=1))
    algo.train()
    algo.add_agents(1)
    expected = trained(algo, "agent_2").get_state()
    for group in (algo.env_runner_group, algo.eval_env_runner_group):
        [state] = group.foreach_env_runner(lambda r: r.get_state(), local_env_runner=False)
        for name, tensor in state["rl_module"]["agent_2"].items():
            np.testing.assert_array_equal(tensor, expected[name])
        [stats] = state["env_to_module_connector"]["MeanStdFilter"]["agent_2"]["running_stats"]
        assert stats["num_pushes"] >= 20
    assert "agent_2" in algo.train()["learners"]
    assert "agent_2" in algo.evaluate()["env_runners"]["agent_episode_returns_mean"]


def test_tune(reopen, tmp_path):
    config = growable(small(), size=2, schedule=[Stage(size=3, at_env_steps=20)])
    start_ray()
    run = tune.RunConfig(storage_path=str(tmp_path), stop={"training_iteration": 2}, verbose=0)
    run.checkpoint_config = tune.CheckpointConfig(checkpoint_frequency=1)
    config.training(lr=tune.grid_search([0.003]))
    [result] = tune.Tuner(config.algo_class, param_space=config, run_config=run).fit()
    assert list(result.metrics_dataframe["team/size"]) == [2, 3]
    algo = reopen(result.checkpoint.path)
    assert len(algo.agent_ids) == 3 and algo.config.lr == 0.003
    at_growth, metrics = result.best_checkpoints[0]  # its metrics and its team are one
    algo = reopen(at_growth.path)
    assert len(algo.agent_ids) == metrics["team"]["size"] == 2
    assert algo.train()["team"]["size"] == 3


def test_custom_and_recurrent_modules_are_widened(build):
    specs = {
        "agent_0": RLModuleSpec(Plain, spaces.Box(-np.inf, np.inf, (12,))),
        "agent_1": RLModuleSpec(model_config={"use_lstm": True, "max_seq_len": 4}),
    }
    config = small(each=True).rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs))
    algo, wide = build(growable(config, size=2)), torch.randn(4, 18)
    algo.train()
    before = outputs(algo, "agent_0", wide[:, KEPT])
    algo.add_agents(1)
    assert all(same(before, outputs(algo, agent, wide)) for agent in ("agent_0", "agent_2"))
    assert "agent_1" in algo.train()["learners"]


def test_any_module_grows_where_the_observation_stays(build):
    config = small().rl_module(rl_module_spec=RLModuleSpec(Centred))
    config.environment(env_config={"num_agent_neighbors": 1, "num_landmark_neighbors": 1})
    algo = build(growable(config, size=2))
    before = weights(algo, "agent_0")
    algo.add_agents(1)
    assert same(before, weights(algo, "agent_2"))


def with_module(kind):
    return lambda config: config.rl_module(rl_module_spec=RLModuleSpec(kind))


def with_connector(make):
    return lambda config: config.env_runners(env_to_module_connector=lambda *_: make())


def evaluating(overrides):
    return lambda config: config.evaluation(evaluation_interval=1, evaluation_config=overrides)


def with_mapping(mapping):
    return lambda config: config.multi_agent(policy_mapping_fn=mapping)


@pytest.mark.parametrize("schedule", [[], [Stage(size=4, at_env_steps=10**6)]])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_module(Centred), "Centred.*outputs change"),
        (with_module(Gated), "Gated.*'gate'"),
        (with_connector(Totals), "state of the connector Totals"),
        (
            with_connector(lambda: PrevActionsPrevRewards(multi_agent=True, n_prev_rewards=1)),
            "PrevActionsPrevRewards reshapes",
        ),
        (with_mapping(lambda agent, episode: episode.id_), "keeps one module"),
        (with_mapping(lambda agent, episode: {"agent_0": "a"}[agent]), "fails for 'agent_1'"),
        (lambda config: config.multi_agent(policies_to_train=["typo"]), "names none"),
        (lambda config: config.api_stack(False, False), "new API stack"),
        (lambda config: growable(config, size=100_000), "the limit is 4,096"),
        (lambda config: growable(config, size=2.5), "whole number"),
        (lambda config: growable(config, schedule=[(100_000, 10)]), "the limit is 4,096"),
        (
            lambda config: config.debugging(seed=2**40),
            "The seed is 1,099,511,627,776, and the limit",
        ),
        (evaluating({"team_size": 4}), "evaluation_config sets 'team_size'"),
        (evaluating({"env_config": {"N": 4}}), "evaluation_config sets 'N'"),
        (evaluating(growable(small(), size=4)), "evaluation_config sets 'team_size'"),
    ],
)
def test_refused_before_training(change, message, schedule):
    with pytest.raises(InputError, match=message):
        change(growable(small(), size=2, schedule=schedule)).build_algo()


def test_other_algorithms_are_refused():
    with pytest.raises(InputError, match="cannot grow this APPOConfig"):
        growable(APPOConfig())


@pytest.mark.parametrize("dies_at", [2, 4])
def test_survivors_are_truncated_and_the_dead_terminated(dies_at):
    copy = Copy(EnvFactory(Ranks, {"dies_at": dies_at}), None)
    env, episode = ParallelAdapter(copy), MultiAgentEpisode()
    episode.observation_space, episode.action_space = env.observation_spaces, env.action_spaces
    episode.add_env_reset(observations=env.reset()[0])
    for _ in range(4):
        actions = dict.fromkeys(episode.get_agents_to_act(), 0)
        seen, rewards, terminated, truncated, _ = env.step(actions)
        episode.add_env_step(seen, actions, rewards, terminateds=terminated, truncateds=truncated)
    dead, survivor = (episode.agent_episodes[agent] for agent in env.possible_agents)
    assert episode.is_done and dead.is_terminated
    assert survivor.is_truncated and not survivor.is_terminated


def on(env):
    """A growable PPO for a `Ranks`, whose observation is a Dict."""
    flatten = with_connector(lambda: FlattenObservations(multi_agent=True))
    return growable(flatten(small(env=env)), size=2)


def test_agents_of_rllibs_wrapper_keep_the_order_of_what_it_wraps(build):
    algo = build(on(lambda n_agents: ParallelPettingZooEnv(Ranks(n_agents))))
    algo.resize(12)
    assert algo.agent_ids == [f"agent_{i}" for i in range(12)]
    assert algo.train()["team"]["return_per_agent"] == pytest.approx(4 / 12)


def test_a_seed_repeats_a_run_with_replay(build):
    def run():
        algo = build(growable(small(DQNConfig), size=2))
        algo.train()
        return weights(algo, "agent_0")

    assert same(run(), run())


@pytest.mark.parametrize("size", [2, 3])
def test_restoring_in_on_algorithm_init(build, size, tmp_path):
    source = build(growable(small(DQNConfig), size=2))
    source.train()
    if size != 2:
        source.resize(size)
    path = source.save_to_path(tmp_path)
    config = growable(small(DQNConfig), size=2).callbacks(
        on_algorithm_init=lambda algorithm, **_: algorithm.restore_from_path(path)
    )
    algo = build(config)
    assert same(weights(source, "agent_0"), weights(algo, "agent_0"))
    result = algo.train()
    assert (result["training_iteration"], result["num_env_steps_sampled_lifetime"]) == (2, 40)
    assert np.isfinite(result["team"]["newcomer_return"]) == (size == 3)


@pytest.mark.parametrize("size", [2, 3])
def test_a_restore_that_fails_halfway_changes_nothing(build, size, tmp_path, monkeypatch):
    source, algo = (build(growable(small(DQNConfig), size=n)) for n in (size, 2))
    source.train(), source.train(), algo.train()
    path, add, calls = source.save_to_path(tmp_path), MultiAgentEpisodeReplayBuffer.add, []

    def held():
        episodes = [(e.id_, e.get_return()) for e in algo.local_replay_buffer.episodes]
        return algo.agent_ids, algo.training_iteration, episodes

    def fail_once(buffer, episodes):
        calls.append(add(buffer, episodes))
        if len(calls) == 2:
            raise MemoryError

    before, learned = held(), weights(algo, "agent_0") + moments(algo, "agent_0")
    monkeypatch.setattr(MultiAgentEpisodeReplayBuffer, "add", fail_once)
    with pytest.raises(MemoryError):
        algo.restore_from_path(path)
    assert held() == before
    assert same(learned, weights(algo, "agent_0") + moments(algo, "agent_0"))
    assert algo.train()["num_env_steps_sampled_lifetime"] == 40


@pytest.mark.parametrize("kind", [PPOConfig, DQNConfig, SACConfig])
def test_a_snapshot_from_before_a_growth_plays_as_its_source_did(build, kind):
    algo, wide = build(growable(small(kind, each=True), size=2)), torch.randn(4, 18)
    algo.train()
    snapshot, played = algo.get_weights()["agent_0"], outputs(algo, "agent_0", wide[:, KEPT])
    algo.train()
    algo.add_agents(1)
    algo.set_weights({"agent_1": snapshot})
    assert same(played, outputs(algo, "agent_1", wide))
    assert not same(played, outputs(algo, "agent_0", wide))
    assert "agent_1" in algo.train()["learners"]


def test_a_runners_weights_become_the_target_too(build):
    algo, obs = build(growable(small(DQNConfig, each=True), size=2)), torch.randn(4, 12)
    algo.train()
    algo.set_weights({"agent_1": algo.get_module("agent_0").get_state()})
    assert same(outputs(algo, "agent_0", obs)[:1] * 3, outputs(algo, "agent_1", obs))


def test_bad_weights_are_refused_whole(build, tmp_path):
    algo = build(growable(small(each=True), size=2))
    good, before = algo.get_weights()["agent_1"], weights(algo, "agent_0")
    first = next(iter(good))
    for module, change, message in [
        ("agent_1", {first: good[first] * np.nan}, "hold NaN"),
        ("agent_1", {first: good[first][:, 1:]}, r"has the shape \(8, 11\)"),
        ("agent_1", {"typo": 0}, "no tensor 'typo'"),
        ("agent_7", {}, "no module 'agent_7'"),
    ]:
        with pytest.raises(InputError, match=message):
            algo.set_weights({"agent_0": good, module: good | change})
    assert same(before, weights(algo, "agent_0"))

    next(trained(algo, "agent_0").parameters()).data.fill_(np.nan)
    with pytest.raises(InputError, match="hold NaN"):
        algo.restore_from_path(algo.save_to_path(tmp_path))


def test_seeds_fit_int32_and_each_copy_has_its_own_index(build):
    class Recorded(Ranks):
        def reset(self, seed=None, options=None):
            self.seed = np.int32(seed) if seed is not None else getattr(self, "seed", None)
            return super().reset()

    def make(context):
        env = Recorded(context["n_agents"])
        env.index = context.vector_index
        return env

    start_ray()
    tune.register_env("recorded", make)
    config = on("recorded").debugging(seed=2**31 - 1).env_runners(num_envs_per_env_runner=2)
    algo = build(config.evaluation(evaluation_interval=1, evaluation_duration=2))
    algo.train()
    runners = algo.env_runner, algo.eval_env_runner
    envs = [env.unwrapped.env for runner in runners for env in runner.env.envs]
    assert [env.seed for env in envs] == [2**31 - 1, 0, 999_999, 10**6]
    assert len({env.index for env in envs}) == 4


def test_means_are_over_the_agents_that_played(build):
    class Shifts(Ranks):
        """agent_0 plays every second episode, and agent_2 never. Each step pays 1."""

        episodes = 0

        def reset(self, seed=None, options=None):
            obs, infos = super().reset()
            self.episodes += 1
            self.agents = self.agents[self.episodes % 2 : 2]
            return obs, infos

        def step(self, actions):
            obs, rewards, *rest = super().step(actions)
            return obs, dict.fromkeys(self.possible_agents, 0) | dict.fromkeys(rewards, 1), *rest

    result = build(growable(on(Shifts), size=3)).train()
    assert result["team"]["return_per_agent"] == 4
    assert result["env_runners"]["agent_episode_returns_mean"] == {"agent_0": 4, "agent_1": 4}


class Endless(Ranks):
    def step(self, actions):
        self.time = 0
        return super().step(actions)


def test_an_evaluation_episode_that_never_ends_is_capped(build, monkeypatch):
    monkeypatch.setattr(runner, "MAX_EPISODE_STEPS", 7)
    result = build(on(Endless).evaluation(evaluation_interval=1, evaluation_duration=2)).train()
    scored = result["evaluation"]["env_runners"]
    assert (scored["episode_len_max"], scored["num_episodes_capped"]) == (7, 2)
    assert scored["agent_episode_returns_mean"]["agent_1"] == 7
    assert not result["env_runners"].get("num_episodes")  # training is not capped


@pytest.mark.parametrize(("force", "episodes"), [(True, 0), (False, 1)])
def test_evaluation_resets_its_environments_if_asked(build, force, episodes):
    config = on(Ranks).evaluation(
        evaluation_interval=1,
        evaluation_duration=3,
        evaluation_duration_unit="timesteps",
        evaluation_force_reset_envs_before_iteration=force,
    )
    algo = build(config)
    algo.evaluate()
    assert algo.evaluate()["env_runners"].get("num_episodes", 0) == episodes


def test_an_environment_that_raises_on_a_remote_evaluation_runner(build, tmp_path):
    def make(n_agents, flag=None):
        import mpe2

        env = mpe2.simple_spread_v4.parallel_env(N=n_agents, max_cycles=4)
        step = env.step
        env.step = lambda actions: 1 / 0 if flag and flag.exists() else step(actions)
        return env

    config = growable(small(env=make), size=2).env_runners(num_cpus_per_env_runner=0)
    config.evaluation(
        evaluation_interval=1,
        evaluation_duration=1,
        evaluation_num_env_runners=1,
        evaluation_config={"env_config": {"flag": (flag := tmp_path / "broken")}},
    )
    algo = build(growable(config, layout=lambda n: {"self": 4, "rest": (3 * n - 2, 2)}))
    assert algo.train()["evaluation"]["env_runners"]["num_episodes"] == 1
    flag.touch()
    with pytest.raises(RuntimeError, match="evaluation runner raised ZeroDivisionError"):
        algo.train()
    flag.unlink()
    assert algo.train()["evaluation"]["env_runners"]["num_episodes"] == 1


def test_a_checkpoints_files_follow_the_umask(build, tmp_path):
    algo, umask = build(growable(small(), size=2)), os.umask(0o022)
    try:
        folder = Path(algo.save_to_path(tmp_path / "team"))
    finally:
        os.umask(umask)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in [folder, *folder.rglob("*")]}
    assert modes == {(True, 0o755), (False, 0o644)}


@pytest.mark.parametrize(
    ("env", "limit"),
    [("Foraging-8x8-2p-2f-v3", "max_episode_steps"), ("vmas/dispersion", "max_steps")],
)
def test_other_packages_environments_grow(build, env, limit):
    algo = build(growable(small(env=env).environment(env_config={limit: 5}), size=2))
    algo.train()
    algo.add_agents(1)
    sampled = algo.train()["env_runners"]
    assert (sampled["episode_len_max"], len(sampled["agent_episode_returns_mean"])) == (5, 3)
