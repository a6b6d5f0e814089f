"""Bad input is refused before training, and no setting is ignored."""

import subprocess
import sys

import numpy as np
import pytest
from ray.rllib.algorithms import AlgorithmConfig

from rllib_ina import DyMACLConfig, MADDPGConfig, MADDPGINAConfig, MAPPOConfig, Stage, TeamDQNConfig
from rllib_ina.env.check import check_sizes
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.known import KNOWN
from toys import RULES, Signal, layout, quick, train


class Deaf(Signal):
    def __init__(self, num_agents=3, **settings):
        super().__init__(num_agents)


def grown(config):
    return config.growth(schedule=[Stage(3, 100)])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: quick("ina/box_pushin-v0"), "Unknown environment.*'ina/box_pushing-v0'"),
        (lambda: quick("toys:Nothing"), "cannot be loaded.*Nothing"),
        (lambda: MADDPGConfig(), r"environment is None"),
        (lambda: quick().growth(schedule=[Stage(3, 200), Stage(4, 100)]), "out of order"),
        (lambda: quick().growth(schedule=[Stage(3)]), "needs at_env_steps"),
        (lambda: quick(size=2.5), "whole number"),
        (lambda: quick(Deaf, layout=None), "'n_agents' does not change the team.*'num_agents'"),
        (lambda: quick(size_key="n_agent"), "no argument 'n_agent'. Did you mean 'n_agents'"),
        (lambda: grown(quick(layout=None)), "from 4 to 6 numbers.*layout="),
        (lambda: grown(quick(layout=lambda n: {"all": 4})), "size 3.*adds up to 4.*observes 6"),
        (lambda: quick(layout=lambda n: {"all": "four"}), "block 'all' the size 'four'"),
        (lambda: quick(advice_weight=-1), "advice_weight must be a number, 0 or more"),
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
        (lambda: quick(replay_buffer_config=5), "replay_buffer_config must be a dict"),
        (lambda: quick().training(replay_buffer_config=5), "replay_buffer_config must be a dict"),
        (lambda: quick(seed=2**64), "seed must be .* at most 4,294,967,295"),
        (lambda: quick(explore="no"), "explore must be one of"),
        (lambda: quick(rule="ppo", explore=False), "must explore"),
        (lambda: quick(rule="ppo", tau=0.1), "no setting 'tau'"),
        (lambda: quick(rule="ppo", clip_param=0), "clip_param must be a number, above 0"),
        (lambda: quick(fcnet_hiddens=[10**6] * 2), r"needs at least [\d,.]+ GB.*fcnet_hiddens"),
        (lambda: quick(num_envs_per_env_runner=10**10), "GB.*num_envs_per_env_runner"),
        (lambda: quick(use_state=True), r"state\(\) cannot be used"),
        (lambda: quick(rule="dqn", state_layout=layout), "no critic reads"),
        (lambda: MADDPGConfig().growth(advice_weight=1), "no setting 'advice_weight'"),
        (lambda: TeamDQNConfig().environment(Signal), "discrete actions.*MADDPG-INA"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make().build_algo()


# Those of RLlib's settings that an algorithm takes. All others must be refused when changed.
TAKEN = {
    *("restart_failed_sub_environments", "gym_env_vectorize_mode"),
    *("env", "env_config", "seed", "explore", "gamma", "grad_clip", "policies_to_train"),
    *("_train_batch_size_per_learner", "_model_config", "_learner_class", "learner_config_dict"),
    *("env_runner_cls", "callbacks_class", "log_level", "log_sys_usage", "stats_cls_lookup"),
    *("torch_compile_learner", "torch_compile_learner_dynamo_backend", "torch_compile_worker"),
    *("num_envs_per_env_runner", "rollout_fragment_length", "metrics_num_episodes_for_smoothing"),
    *("min_time_s_per_iteration", "min_train_timesteps_per_iteration"),
    *("min_sample_timesteps_per_iteration", "num_env_runners", "num_learners", "local_gpu_idx"),
    *("num_cpus_per_env_runner", "num_gpus_per_env_runner", "custom_resources_per_env_runner"),
    *("num_cpus_per_learner", "num_gpus_per_learner", "custom_resources_per_learner"),
    *("num_cpus_for_main_process", "custom_resources_for_main_process", "placement_strategy"),
    *("sample_timeout_s", "restart_failed_env_runners", "ignore_env_runner_failures"),
    *("max_num_env_runner_restarts", "validate_env_runners_after_construction"),
    *("env_runner_health_probe_timeout_s", "env_runner_restore_timeout_s"),
    *("custom_evaluation_function", "in_evaluation", "simple_optimizer"),
    *("algo_class", "_is_frozen"),
}


@pytest.mark.parametrize(
    ("kind", "own"),
    [
        (MADDPGConfig, {"replay_buffer_config"}),
        (MADDPGINAConfig, {"replay_buffer_config"}),
        (DyMACLConfig, {"replay_buffer_config"}),
        (TeamDQNConfig, {"replay_buffer_config", "lr"}),
        (MAPPOConfig, {"lr", "num_epochs", "minibatch_size"}),
    ],
)
def test_each_of_rllibs_settings_is_taken_or_refused(kind, own):
    for name in vars(AlgorithmConfig()).keys() - TAKEN - own:
        if name.startswith(("evaluation_", "callbacks_on_")) and "offline" not in name:
            continue
        config = kind()
        vars(config)[name] = ["changed"]
        with pytest.raises(ValueError, match=f"does not support changing '{name.strip('_')}'"):
            config.validate()


# A value for each setting that differs from the one in `quick`
CHANGED = {
    **{"sharing": "none", "networks": "dense", "pooling": "sum", "fcnet_hiddens": [32, 16]},
    **{"fcnet_use_layernorm": False, "normalize": False, "gamma": 0.9, "adam_betas": (0.5, 0.9)},
    **{"train_batch_size_per_learner": 96, "grad_clip": 0.01, "policy_averaging": 1.0},
    **{"num_envs_per_env_runner": 2, "rollout_fragment_length": 12, "advice_weight": 0.1},
    **{"advice_half_life": 1, "frozen_teachers": False, "critic_warmup": 2, "n_step": 2},
    **{"tau": 0.5, "target_network_update_freq": 20, "training_intensity": 8},
    **{"num_steps_sampled_before_learning_starts": 24, "replay_buffer_config": {"capacity": 30}},
    **{"actor_lr": 0.1, "critic_lr": 0.1, "exploration_noise": 0.1, "action_penalty": 0.5},
    **{"teammate_actions": "replayed", "advise_values": True, "lr": 0.1, "epsilon": 0.9},
    **{"epsilon_unit": "episodes", "double_q": False, "team_values": "sum", "critic": "local"},
    **{"clip_param": 0.01, "lambda_": 0.1, "num_epochs": 2, "minibatch_size": 12},
    **{"entropy_coeff": 0.5, "initial_std": 0.1, "temperature": 1.0, "advantage_learning": 0.2},
    "fcnet_activation": "tanh",
}


@pytest.mark.parametrize("rule", RULES)
def test_each_of_a_rules_settings_changes_what_it_learns(build, rule):
    usual = {"advice_weight": 1.0, "judging_share": 0} | (
        {"epsilon": [[0, 1], [200, 0]]} if rule == "dqn" else {}
    )

    def learned(**settings):
        algorithm = build(quick(rule=rule, **usual | settings))
        algorithm.train()
        algorithm.add_agents(1)
        train(algorithm, 2)
        return next(iter(algorithm.get_weights().values()))["average"]

    plain = learned()
    changed = CHANGED | {"agent_bias": not quick(rule=rule).agent_bias}
    elsewhere = {
        "newcomers",
        "use_state",
        "compress_outliers",
        "padding_code",
        "compare_options",
        "greedy_share",
        "final_lr_share",
        "judging_share",
        "memory",
        "encoders",
    }  # on other tasks
    for name in quick(rule=rule).defaults().keys() - elsewhere:
        assert not np.array_equal(learned(**{name: changed[name]}), plain), name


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
    assert (settings.train_batch_size_per_learner, settings.training_intensity) == (64, 64)
    assert (settings.advice_weight, settings.exploration_noise) == (20, 0.5)
    assert config.replay_buffer_config["capacity"] == 100_000


@pytest.mark.parametrize(
    "name", [name for name in KNOWN if not name.startswith(("vmas/", "jaxmarl/"))]
)
def test_well_known_environments_grow_with_no_help(name):
    import mpe2  # noqa: F401
    import pettingzoo

    import ina_envs  # noqa: F401

    env = next(env for env in pettingzoo.parallel_registry if env.startswith(f"{name}-v"))
    small, large = check_sizes(EnvFactory(env), None, [KNOWN[name].default_size + 1])
    assert len(large.agents) == len(small.agents) + 1


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is read on Linux")
def test_the_memory_limit_follows_a_cap_on_the_process():
    code = """
import resource, pytest
from toys import quick
config = quick(replay_buffer_config={"capacity": 60_000_000})  # 7.7 GB
resource.setrlimit(resource.RLIMIT_AS, (8 * 10**9, 8 * 10**9))
with pytest.raises(ValueError, match="needs 7.7 GB, and the limit on this machine is"):
    config.build_algo()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
