"""Recurrent policies."""

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box

from rllib_ina import InputError, MAPPOConfig, TeamDQNConfig, load_team
from rllib_ina.env.factory import EnvFactory
from rllib_ina.experiment import export
from rllib_ina.spec.settings import MEMORY, SEQUENCE
from toys import Signal, assert_same, own_rollout, quick, score_of, train, trainer_for, weights_of


class Cue(Signal):
    """The sign shows at the first step alone. Only the last action is paid, if it matches."""

    def observation_space(self, agent):
        return Box(-1, 1, (2,))

    def observe(self, agent):
        if not self.time:
            self.cues = dict(self.signs)
        return np.float32([self.cues[agent] * (not self.time), self.time == self.length - 1])

    def reward(self, agent, actions):
        return self.lean(actions[agent]) * self.cues[agent] * (self.time == self.length - 1)


@pytest.mark.parametrize(("config", "steps"), [(MAPPOConfig, 20_000), (TeamDQNConfig, 12_000)])
def test_a_cue_that_is_shown_once_is_remembered_for_20_steps(build, config, steps, tmp_path):
    config = config().environment(Cue, env_config={"discrete": True, "length": 21})
    algorithm = build(config.team(size=2, memory=True).debugging(seed=0))
    train(algorithm, steps // 2000)
    algorithm.add_agents(1)
    assert score_of(algorithm).tolist() == [1, 1, 1]

    saved = export(algorithm.save_to_path(tmp_path / "saved"), tmp_path / "out", onnx=True)
    team, graph = load_team(saved), onnxruntime.InferenceSession(saved / "team.onnx")
    module, cues = algorithm.get_module("agent_0"), np.float32([1, -1, 1])
    for sign in (1, -1):
        team.reset()
        state = np.zeros((1, 3, MEMORY), np.float32)
        batch = {"state_in": {k: x[None] for k, x in module.get_initial_state().items()}}
        for step in range(21):
            obs = np.float32([[sign * cue * (not step), step == 20] for cue in cues])
            loaded = team.act(dict(zip(team.agent_ids, obs, strict=True)))
            exported, state = graph.run(
                None, {"agent/observation": obs[None], "agent/memory": state}
            )
            output = module.forward_inference(batch | {"obs": obs[:1]})
            batch = {"state_in": output["state_out"]}
        assert [*loaded.values()] == exported[0].tolist() == (sign * cues > 0).tolist()
        assert output["actions"].item() == (sign > 0)


class Brief(Signal):
    def dies(self, agent):
        return agent == "agent_0" and self.time == 3


@pytest.mark.parametrize("rule", ["dqn", "ppo"])
def test_a_sequence_gives_the_states_that_acting_step_by_step_did(rule):
    factory = EnvFactory(Brief, {"discrete": True, "length": 11})
    trainer = trainer_for(factory, 2, rule=rule, memory=True, train_batch_size_per_learner=96)
    trainer.store(rollout := own_rollout(trainer, factory, steps=24))
    [rows] = trainer.buffer.unpack(trainer.buffer.gather(torch.arange(5, 5 + 2 * SEQUENCE)))
    [features], policy = trainer.features([rows]), trainer.policies[0]
    follows, alive = rows["follows"].transpose(0, 1), features.alive
    first = torch.arange(2 * SEQUENCE)[:, None] % SEQUENCE == 0
    only_starts = torch.where((follows == 0) | first, features.memory, 99)
    sequences = features._replace(memory=only_starts, follows=follows)
    acted = rollout.columns[0]["next_memory"].swapaxes(0, 1).reshape(96, 2, MEMORY)[5:69]
    found = policy.network.step(policy.online, sequences)[1]
    assert 0.5 < follows.mean() < 0.9 and 0.5 < alive.mean() < 0.9
    torch.testing.assert_close(found * alive, torch.tensor(acted).transpose(0, 1) * alive)


@pytest.mark.parametrize("rule", ["dqn", "ppo"])
@pytest.mark.parametrize("networks", ["pooled", "dense"])
def test_a_grown_team_with_memory_resumes_exactly(build, rule, networks, tmp_path):
    config = quick(Brief, rule, memory=True, networks=networks, advice_weight=1.0, sharing="none")
    algorithm, resumed = build(config), build(config)
    train(algorithm, 2)
    algorithm.add_agents(1)
    algorithm.train()
    resumed.restore_from_path(algorithm.save_to_path(tmp_path))
    train(algorithm, 3), train(resumed, 3)
    assert_same(weights_of(algorithm), weights_of(resumed))


def test_maddpg_names_the_algorithms_that_have_memory():
    with pytest.raises(InputError, match="MAPPO and Team DQN"):
        quick(memory=True).build_algo()
