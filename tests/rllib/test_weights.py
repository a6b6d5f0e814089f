"""Weights that are set by hand, or come from an export, play as their source did."""

import copy

import numpy as np
import pytest
from gymnasium.spaces import Box

from rllib_ina.experiment import export
from toys import RULES, Signal, layout, quick, score_of, train, trainer_of

pytestmark = pytest.mark.parametrize("rule", RULES)


class Shifted(Signal):
    """Its observations are off-centre by `shift`, so a policy needs its own statistics."""

    def __init__(self, n_agents=2, discrete=False, shift=50.0):
        super().__init__(n_agents, discrete)
        self.shift = shift

    def observe(self, agent):
        return super().observe(agent) + self.shift


class Duel(Shifted):
    def name_agents(self, count):
        return [f"{side}_{i}" for side in ("blue", "red") for i in range(count)]

    def observation_space(self, agent):
        return Box(-np.inf, np.inf, (2 * len(self.possible_agents),))


def plays(algorithm, agent, width=4):
    cues = np.random.default_rng(0).uniform(49, 51, (30, width)).astype(np.float32)
    return [x[agent] for x in algorithm.trained_team().act([{agent: cue} for cue in cues])]


def test_a_frozen_rival_plays_a_snapshot_through_training_and_growth(build, rule):
    config = quick(Duel, rule, size=1, layout=lambda n: layout(2 * n), policies_to_train=["blue"])
    algorithm = build(config)
    train(algorithm, 4)
    snapshot, blue = algorithm.get_weights(["blue"])["blue"], plays(algorithm, "blue_0")
    kept = copy.deepcopy(snapshot)
    algorithm.train()
    np.testing.assert_equal(snapshot, kept)

    algorithm.set_weights({"red": snapshot})
    for _ in range(2):
        np.testing.assert_allclose(plays(algorithm, "red_0"), blue, atol=1e-6)
        algorithm.train()
    algorithm.add_agents(1)
    algorithm.set_weights({"red": algorithm.get_weights()["blue"]})
    algorithm.train()
    algorithm.set_weights({"red": snapshot})  # from before the growth
    algorithm.train()
    for agent in ("red_0", "red_1"):
        np.testing.assert_allclose(plays(algorithm, agent), blue, atol=1e-6)


def test_one_agent_takes_on_a_strangers_weights_and_the_others_are_untouched(build, rule):
    source = build(quick(Shifted, rule, sharing="none"))
    algorithm = build(quick(Shifted, rule, env_config={"shift": 20.0}, sharing="none"))
    train(source, 3), algorithm.train()
    other = algorithm.get_weights()["agent_1"]
    algorithm.set_weights({"agent_0": source.get_weights()["agent_1"]})
    np.testing.assert_equal(plays(algorithm, "agent_0"), plays(source, "agent_1"))
    np.testing.assert_equal(algorithm.get_weights()["agent_1"], other)
    tensors = trainer_of(algorithm).models[0]["policy"].tensors
    assert tensors.get("target", tensors["online"])[0].equal(tensors["online"][0])
    algorithm.train()
    np.testing.assert_equal(
        *(
            x["standard"][:, :3]
            for x in (algorithm.get_weights()["agent_0"], source.get_weights()["agent_1"])
        )
    )


@pytest.mark.parametrize("by_export", [False, True])
def test_training_goes_on_from_given_weights_with_no_dip(build, rule, by_export, tmp_path):
    wait = {"critic_warmup": 50} if rule == "maddpg" else {}  # its actor follows a new critic
    source = build(quick(Shifted, rule, size=3))
    algorithm = build(quick(Shifted, rule, seed=1, **wait))
    train(source, 8)
    if by_export:
        algorithm.restore_from_path(export(source.save_to_path(tmp_path / "a"), tmp_path / "b"))
        assert (len(algorithm.agent_ids), algorithm.trained_team().env_steps) == (3, 768)
        np.testing.assert_equal(plays(algorithm, "agent_2", 6), plays(source, "agent_2", 6))
    else:
        algorithm.set_weights(source.get_weights())
    for _ in range(3):
        assert score_of(algorithm).min() > 4.5
        algorithm.train()


def test_bad_weights_are_refused_and_change_nothing(build, rule):
    algorithm = build(quick(rule=rule, sharing="none"))
    before = algorithm.get_weights()
    good, wide = before["agent_1"], build(quick(rule=rule, sharing="none", fcnet_hiddens=[8, 8]))
    for bad, message in [
        (good | {"average": good["average"] * np.nan}, "'agent_1' hold NaN"),
        (wide.get_weights()["agent_0"], "another network"),
        ({"weight": 1}, "not as get_weights gives"),
    ]:
        with pytest.raises(ValueError, match=message):
            algorithm.set_weights({"agent_0": good, "agent_1": bad})
    np.testing.assert_equal(algorithm.get_weights(), before)


def test_a_team_that_has_diverged_does_not_replace_its_checkpoint(build, rule, tmp_path):
    algorithm = build(quick(rule=rule))
    algorithm.save_to_path(tmp_path)
    trainer_of(algorithm).policies[0].tensors["average"][0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        algorithm.save_to_path(tmp_path)
    algorithm.restore_from_path(tmp_path)
    assert np.isfinite(score_of(algorithm)).all()
