"""The one growth mechanism: rebuild the algorithm at a new size, and carry its state over.

Patching a live algorithm does not hold, since a runner that dies restarts from the config that it
was built with. Schedules, `add_agents`, restoring a checkpoint and `growable` all come here.
"""

import gc
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list
from ray.tune.registry import ENV_CREATOR, _global_registry

from rllib_ina.env.check import check_own_size, check_resize, check_sizes, try_team
from rllib_ina.env.factory import EnvFactory
from rllib_ina.spec.stages import Stage, read_schedule, stages_reached, whole
from rllib_ina.spec.team import AgentId, Team

State = dict[str, Any]


class GrowingConfig(AlgorithmConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        self.team_size: int | None = None
        self.size_key: Any = None
        self.layout: Any = None
        self.roles: Any = None
        self.growth_schedule: Any = []
        self._first_size = 0  # the size at which the schedule starts
        self._team: Any = None  # read from the environment when the algorithm is built


def factory_of(config: AlgorithmConfig) -> EnvFactory:
    registered = isinstance(config.env, str) and _global_registry.contains(ENV_CREATOR, config.env)
    creator = _global_registry.get(ENV_CREATOR, config.env) if registered else None
    return EnvFactory(
        config.env, dict(config.env_config), config.size_key, config.layout, config.roles, creator
    )


class GrowthCallback(RLlibCallback):
    """Runs the growth schedule. It joins the user's own callbacks when the algorithm is built."""

    def on_train_result(self, *, algorithm: Algorithm, result: dict, **kwargs: Any) -> None:
        algorithm.follow_schedule(result)


class Growing(Algorithm):
    """An algorithm whose team can change size. Its config is a `GrowingConfig`."""

    config: Any
    learner_group: Any
    env_runner_group: Any
    eval_env_runner_group: Any
    _rebuilding = False
    _schedule_paused = False
    _stages_done = 0

    @property
    def team(self) -> Team:
        return self.config._team

    @property
    def agent_ids(self) -> list[AgentId]:
        """The environment's own ids, in its own order."""
        return list(self.team.agents)

    def add_agents(self, count: int = 1) -> None:
        self.resize(self.team.size + whole(count, "The number of agents to add"))

    def remove_agents(self, count: int = 1) -> None:
        self.resize(self.team.size - whole(count, "The number of agents to remove"))

    def resize(self, size: int) -> None:
        """Change the team's size between two calls of `train()`. A failure changes nothing."""
        source, old = factory_of(self.config), self.team
        if self.config.team_size is None:
            check_own_size(source, old)
        team = try_team(source, whole(size, "The team's size"))
        check_resize(source, old, team)
        self._become(team, lambda before: self._inherit(before, old))
        self._pass_reached_stages(old.size)

    def follow_schedule(self, result: dict) -> None:
        """Enter every stage that `result` has reached."""
        recent_return = result["team"]["settled_return"]
        while not self._schedule_paused and self._stages_done < len(self._stages):
            stage = self._stages[self._stages_done]
            if not stage.is_due(result["num_env_steps_sampled_lifetime"], recent_return):
                return
            try:
                if stage.size != self.team.size:
                    self.resize(stage.size)
                else:
                    self._stages_done += 1
            except Exception as error:
                self._schedule_paused = True
                error.add_note(
                    f"The team is still of size {self.team.size}, and can train and save. Its "
                    "schedule is paused until resize() succeeds or a checkpoint is restored."
                )
                raise
            recent_return = float("nan")  # it was the old team's

    def __init__(self, config: Any = None, *args: Any, **kwargs: Any) -> None:
        config = self._as_config(config).copy(copy_frozen=False)
        config.validate()
        source, sizes = factory_of(config), [stage.size for stage in _stages_of(config)]
        if config._team is not None and config._team.size == config.team_size:
            sizes = []  # a built algorithm's config, whose schedule may be under way
        teams = check_sizes(source, config.team_size, sizes)
        self._check_teams(config, teams)
        classes = [c for c in force_list(config.callbacks_class) if c is not GrowthCallback]
        config.callbacks([*classes, GrowthCallback])
        self._fit(config, teams[0])
        if sizes or not config._first_size:
            config._first_size = teams[0].size
        else:
            self._stages_done = stages_reached(
                _stages_of(config), teams[0].size, config._first_size
            )
        super().__init__(config, *args, **kwargs)

    # RLlib's setup() makes new callback objects and greets them. A rebuild keeps the old ones.
    @property
    def callbacks(self) -> list[RLlibCallback]:
        return [] if self._rebuilding else self._callbacks

    @callbacks.setter
    def callbacks(self, callbacks: list[RLlibCallback]) -> None:
        if not self._rebuilding:
            self._callbacks = callbacks

    @property
    def _stages(self) -> list[Stage]:
        return _stages_of(self.config)

    def _pass_reached_stages(self, old_size: int) -> None:
        waiting = self._stages[self._stages_done :]
        self._stages_done += stages_reached(waiting, self.team.size, old_size)
        self._schedule_paused = False

    def _as_config(self, config: Any) -> AlgorithmConfig:
        """RLlib builds from a config, from its saved state, or from Tune's dict."""
        if isinstance(config, AlgorithmConfig):
            return config
        if config and "class" in config:
            return AlgorithmConfig.from_state(config)
        return self.get_default_config().update_from_dict(config or {})

    def _become(self, team: Team, load: Callable[[State], None]) -> None:
        """Rebuild for `team` and call `load` with the state from before, or go back to that."""
        old, before = self.config, self._snapshot()
        config = None if team.size == self.team.size else self._config_for(team)
        try:
            if config is not None:
                self._rebuild(config)
            load(before)
        except BaseException:
            self._rebuild(old.copy(copy_frozen=False))
            self._load(before)
            raise
        if config is not None:
            gc.collect()  # the old learner is in a cycle, which would keep its whole replay

    def _config_for(self, team: Team) -> AlgorithmConfig:
        config = self.config.copy(copy_frozen=False)
        config.team_size = team.size
        self._check_teams(config, [team])
        self._fit(config, team)
        config.validate()
        return config

    def _rebuild(self, config: AlgorithmConfig) -> None:
        greeting, config.callbacks_on_algorithm_init = config.callbacks_on_algorithm_init, None
        self.cleanup()
        self.learner_group = self.env_runner_group = self.eval_env_runner_group = None
        self.config, self._rebuilding = config, True
        try:
            self._env_id, self.env_creator = self._get_env_id_and_creator(config.env, config)
            self.setup(config)
        finally:
            self._rebuilding, config.callbacks_on_algorithm_init = False, greeting
            config.freeze()

    def _check_teams(self, config: AlgorithmConfig, teams: list[Team]) -> None:
        """Raise `InputError` if the algorithm cannot train these teams, one after another."""

    @abstractmethod
    def _fit(self, config: AlgorithmConfig, team: Team) -> None:
        """Set `config._team`, and whatever else in the config depends on the team."""

    @abstractmethod
    def _snapshot(self) -> State:
        """All that training has changed, as data that can be pickled."""

    @abstractmethod
    def _load(self, state: State) -> None:
        """Take on the snapshot of a team of this size, and send its weights to every runner."""

    @abstractmethod
    def _inherit(self, state: State, old: Team) -> None:
        """The same from the snapshot of the team `old`, which has another size."""


def _stages_of(config: AlgorithmConfig) -> list[Stage]:
    return read_schedule(config.growth_schedule)
