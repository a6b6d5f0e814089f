"""Private parts of Ray and RLlib: starting up, runners without Ray, and reaching learners."""

import logging
import os
from collections.abc import Callable
from typing import Any

import ray
from ray._private import ray_constants
from ray._private.utils import read_ray_address
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils import force_list
from ray.rllib.utils.actor_manager import FaultTolerantActorManager
from ray.rllib.utils.debug import update_global_seed_if_necessary
from ray.tune.registry import ENV_CREATOR, _global_registry

_started_here: set[str] = set()  # the addresses of our own one-machine clusters


def start_ray(address: str | None = None) -> None:
    """Join the cluster that the user names or has started; else start Ray on loopback, quietly."""
    if ray.is_initialized():
        return
    address = address or os.environ.get("RAY_ADDRESS") or read_ray_address() or "local"
    if address != "local":
        ray.init(address, logging_level=logging.ERROR)
        return
    # Ray listens on every interface unless this switch is off, and has no argument for it.
    usual = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = usual and "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" in os.environ
    try:
        context = ray.init(address, include_dashboard=False, logging_level=logging.ERROR)
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = usual
    _started_here.add(context.address_info["gcs_address"])


def cpus_for_good() -> float | None:
    """The CPUs of a cluster that `start_ray` made, which cannot gain any. None for any other."""
    ours = ray.is_initialized() and ray.get_runtime_context().gcs_address in _started_here
    return ray.cluster_resources().get("CPU", 0) if ours else None


def registered_creator(env: Any) -> Callable | None:
    """What `tune.register_env` has under this name."""
    registered = isinstance(env, str) and _global_registry.contains(ENV_CREATOR, env)
    return _global_registry.get(ENV_CREATOR, env) if registered else None


def is_tune_trial(algorithm: Any) -> bool:
    return algorithm._storage is not None


def on_learners(group: Any, function: Callable[[Any], Any]) -> list[Any]:
    """Each learner's result. An error on one is raised here."""
    return group._get_results(group.foreach_learner(function))


def local_learner(group: Any) -> Any:
    return group._learner if group is not None and group.is_local else None


class LightRunnerGroup(EnvRunnerGroup):
    """RLlib's group puts its config in Ray's store. This one passes it by value.

    So a local runner needs no Ray, and a remote one can restart after the store has been lost.
    """

    def __init__(
        self, config: Any, logdir: Any = None, tune_trial_id: Any = None, pg_offset: int = 0
    ) -> None:
        restarts = config.restart_failed_env_runners
        self._remote_config = self._remote_config_obj_ref = config
        self._remote_args = {
            "num_cpus": config.num_cpus_per_env_runner,
            "num_gpus": config.num_gpus_per_env_runner,
            "resources": config.custom_resources_per_env_runner,
            "max_restarts": config.max_num_env_runner_restarts if restarts else 0,
        }
        self._env_creator, self._policy_class, self.env_runner_cls = (
            None,
            None,
            config.env_runner_cls,
        )
        self._logdir, self._tune_trial_id, self._pg_offset = logdir, tune_trial_id, pg_offset
        self._ignore_ray_errors_on_env_runners = config.ignore_env_runner_failures or restarts
        self._num_env_runners_dropped_lifetime = 0
        self._worker_manager = FaultTolerantActorManager(
            max_remote_requests_in_flight_per_actor=config.max_requests_in_flight_per_env_runner,
            init_id=1,
        )
        self._setup(config=config, num_env_runners=config.num_env_runners)

    def kill_remote_runners(self) -> None:
        self._worker_manager.clear()


def set_up(algorithm: Any, group_class: type[LightRunnerGroup]) -> None:
    """What `Algorithm.setup` does for online training, with runner groups of a given class."""
    config = algorithm.config
    update_global_seed_if_necessary(config.framework_str, config.seed)
    algorithm.callbacks = [make() for make in force_list(config.callbacks_class)]
    if config.log_level:
        logging.getLogger("ray.rllib").setLevel(config.log_level)
    algorithm.env_to_module_connector = algorithm.module_to_env_connector = None
    algorithm.offline_data = algorithm.evaluation_dataset = None
    algorithm.reward_estimators, algorithm._aggregator_actor_manager = {}, None

    trial = {"logdir": algorithm.logdir, "tune_trial_id": algorithm.trial_id}
    algorithm.env_runner_group = group_class(config, **trial)
    algorithm.evaluation_config = evaluation = config.get_evaluation_config_object()
    evaluation.validate()
    evaluation.freeze()
    if algorithm._should_create_evaluation_env_runners(evaluation):
        offset = config.num_env_runners
        algorithm.eval_env_runner_group = group_class(evaluation, pg_offset=offset, **trial)
    algorithm.spaces = algorithm.env_runner.get_spaces()
    spec = config.get_multi_rl_module_spec()
    algorithm.learner_group = config.build_learner_group(rl_module_spec=spec)
    algorithm._set_up_metrics()
