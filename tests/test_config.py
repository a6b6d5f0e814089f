"""Bad input is refused before training, and no setting is ignored."""

import pytest
from ray.rllib.algorithms import AlgorithmConfig

from rllib_ina import DyMACLConfig, MADDPGConfig, MADDPGINAConfig, Stage, TeamDQNConfig
from rllib_ina.env.check import check_sizes
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.known import KNOWN
from rllib_ina.rllib.validation import is_honoured
from toys import Signal, quick


class Deaf(Signal):
    def __init__(self, num_agents=3, **settings):
        super().__init__(num_agents)


def grown(config):
    return config.growth(schedule=[Stage(3, 100)])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: quick("ina/box_pushing"), "Unknown environment.*'ina/box_pushing-v0'"),
        (lambda: quick("toys:Nothing"), "cannot be loaded.*Nothing"),
        (lambda: MADDPGConfig(), r"environment is None"),
        (lambda: quick().growth(schedule=[Stage(3, 200), Stage(4, 100)]), "out of order"),
        (lambda: quick().growth(schedule=[Stage(2, 200)]), "already has size 2"),
        (lambda: quick().growth(schedule=[Stage(3)]), "needs at_env_steps"),
        (lambda: quick(size=2.5), "whole number"),
        (lambda: quick(Deaf, layout=None), "'n_agents' does not change the team.*'num_agents'"),
        (lambda: quick(size_key="n_agent"), "no argument 'n_agent'. Did you mean 'n_agents'"),
        (lambda: grown(quick(layout=None)), "from 4 to 6 numbers.*layout="),
        (lambda: grown(quick(layout=lambda n: {"all": 4})), "size 3.*adds up to 4.*observes 6"),
        (lambda: quick(layout=lambda n: {"all": "four"}), "block 'all' the size 'four'"),
        (lambda: quick(advice_weight=-1), "Theorem 1"),
        (lambda: quick(advice_weight=399.6), r"Theorem 1.* = 399\.5"),
        (lambda: quick(gama=0.9), "no setting 'gama'.*'gamma'"),
        (lambda: quick(training=1), "no setting 'training'"),
        (lambda: quick().training(actor_rl=1), "'actor_lr'"),
        (lambda: quick(sharing="polcy"), "sharing must be one of.*'policy'"),
        (lambda: quick(torch_compile_worker=True, num_gpus_per_env_runner=1), "on the CPU"),
        (lambda: quick(tau=0), "tau must be a number, above 0"),
        (lambda: quick(lr=0.1), "actor_lr and critic_lr"),
        (lambda: quick(newcomers="random"), "joins the shared network"),
        (lambda: quick().rl_module(model_config={"use_lstm": True}), "not 'use_lstm'"),
        (lambda: quick(replay_buffer_config={"alpha": 0.6}), "no setting 'alpha'"),
        (lambda: quick(replay_buffer_config={"capacity": 1e13}), "GB"),
        (
            lambda: quick().env_runners(env_to_module_connector=lambda *a: []),
            "Wrap the environment",
        ),
        (lambda: quick(policies_to_train=["agent_0"]), "only part of the role"),
        (lambda: quick(policies_to_train=["agnet"]), "'agnet', which is no agent"),
        (lambda: MADDPGConfig().growth(advice_weight=1), "no setting 'advice_weight'"),
        (lambda: TeamDQNConfig().environment(Signal), "discrete actions.*MADDPG-INA"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make().build_algo()


@pytest.mark.parametrize("kind", [MADDPGConfig, MADDPGINAConfig, DyMACLConfig, TeamDQNConfig])
def test_each_of_rllibs_settings_is_honoured_or_refused(kind):
    refused = [name for name in vars(AlgorithmConfig()) if not is_honoured(kind(), name)]
    assert {"clip_rewards", "_learner_connector", "output", "num_epochs", "batch_mode"} < {*refused}
    for name in refused:
        config = kind()
        vars(config)[name] = ["changed"]
        with pytest.raises(ValueError, match=f"does not support changing '{name.strip('_')}'"):
            config.validate()


def test_paper_is_table_1_and_later_settings_win():
    config = MADDPGINAConfig().environment("ina/box_pushing-v0").team(size=4).debugging(seed=3)
    settings = config.training(n_step=7).paper().training(gamma=0.9).settings()
    assert (config.env, config.team_size, config.seed) == ("ina/box_pushing-v0", 4, 3)
    assert (settings.gamma, settings.n_step, settings.tau) == (0.9, 1, 0.001)
    assert (settings.actor_lr, settings.critic_lr, settings.fcnet_hiddens) == (
        0.001,
        0.001,
        (64, 64),
    )
    assert (settings.train_batch_size_per_learner, settings.updates_per_step) == (64, 1)
    assert (settings.advice_weight, settings.exploration_noise) == (20, 0.5)
    assert config.replay_buffer_config["capacity"] == 100_000


@pytest.mark.parametrize("name", KNOWN)
def test_well_known_environments_grow_with_no_help(name):
    import mpe2  # noqa: F401
    import pettingzoo

    import ina_envs  # noqa: F401

    env = next(env for env in pettingzoo.parallel_registry if env.startswith(f"{name}-v"))
    small, large = check_sizes(EnvFactory(env), None, [KNOWN[name].default_size + 1])
    assert len(large.agents) == len(small.agents) + 1
