"""The one growth mechanism: rebuild the algorithm at a new size, and carry its state over.

Patching a live algorithm does not hold, since a runner that dies restarts from the config that it
was built with. Schedules, `add_agents`, restoring a checkpoint and `growable` all come here.
"""

import gc
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.utils import force_list

from rllib_ina import format1
from rllib_ina.compat.ray import is_tune_trial, registered_creator
from rllib_ina.env.check import check_own_size, check_resize, check_sizes, try_team
from rllib_ina.env.copies import sharing_copies
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.probe import Findings, probe
from rllib_ina.errors import InputError
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.sizes import Size, label, read_size, shifted, whole
from rllib_ina.spec.stages import Stage, read_changes, read_schedule, stages_reached
from rllib_ina.spec.team import AgentId, Team
from rllib_ina.waiting import uninterrupted

State = dict[str, Any]


class GrowingConfig(AlgorithmConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        self.team_size: Size | None = None
        self.size_key: Any = None
        self.layout: Any = None
        self.roles: Any = None
        self.fixed_roles: Any = None
        self.growth_schedule: Any = []
        self._findings: tuple = ()  # of the probe of the environment's copies
        self._training_runners = 0  # in the config of evaluation
        self._first_size: Size = 0  # the size at which the schedule starts
        self._team: Any = None  # read from the environment when the algorithm is built
        self._fitted_size: Size | None = None  # of the team that it was last built for
        self._changed: State = {}  # the entries of env_config that stages have set
        self._unchanged: State = {}  # those of them that it had before, as they were

    def with_changes(self, changed: State) -> State:
        """Its attributes once stages have set just these entries of `env_config`."""
        first = {k: x for k, x in self.env_config.items() if k not in self._changed}
        first |= self._unchanged
        unchanged = {key: first[key] for key in changed if key in first}
        return {"env_config": first | changed, "_changed": changed, "_unchanged": unchanged}

    def get_evaluation_config_object(self) -> Any:
        if (config := super().get_evaluation_config_object()) is not None:
            config._findings = self._findings
            config._training_runners = self._training_runners or self.num_env_runners
        return config

    def stages_reached(self) -> int:
        stages = read_schedule(self.growth_schedule)
        return stages_reached(stages, self._team.size, self._first_size, self._changed)

    def get_saved_state(self) -> State:
        """The state, less all that building reads from the environment."""
        return self.get_state() | {"_team": None}


def factory_of(config: Any, env_config: State | None = None, worker: int = 0) -> EnvFactory:
    """`worker` is a runner's index. Those of evaluation count on from those of training."""
    if worker and config.in_evaluation:
        worker += config._training_runners
    mode = config.gym_env_vectorize_mode
    factory = EnvFactory(
        config.env,
        dict(config.env_config if env_config is None else env_config),
        config.size_key,
        config.layout,
        config.roles,
        registered_creator(config.env),
        getattr(config, "state_layout", None),
        config.fixed_roles,
        Architecture(encoders=getattr(config, "encoders", None)).encoded,
        isolated=str(getattr(mode, "value", mode)).lower() == "async",
        worker_index=worker,
        num_workers=config.num_env_runners,
    )
    return Findings(*config._findings).applied_to(factory)


def probe_copies(config: Any) -> None:
    """Note in the config whether the environment's copies need processes, or are costly."""
    if not (factory := factory_of(config)).isolated:
        vars(config)["_findings"] = tuple(probe(factory, config.team_size))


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
    _setting_up = False
    _callbacks: Any = ()
    _due: tuple[int, float] | None = None  # the steps and return that the schedule has yet to see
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
        """Where a size has several numbers, this changes the first."""
        self.resize(shifted(self.team.size, whole(count, "The number of agents to add")))

    def remove_agents(self, count: int = 1) -> None:
        self.resize(shifted(self.team.size, -whole(count, "The number of agents to remove")))

    def resize(self, size: Size | None = None, env_config: State | None = None) -> None:
        """Change the team's size, or entries of `env_config`, between two calls of `train()`.

        A failure changes nothing.
        """
        old = self.team.size
        if not env_config and read_size(size) == old:
            raise InputError(f"The team already has size {label(old)}.")
        self.begin_stage(size, env_config)
        ahead, changes = self._stages[self._stages_done :], read_changes(env_config)
        self._stages_done += stages_reached(ahead, self.team.size, old, changes)
        self._schedule_paused = False
        self._plan_scheduled_stage()

    @sharing_copies()
    def begin_stage(self, size: Size | None, env_config: State | None) -> None:
        """`resize`, without regard to the schedule. The size may stay as it is."""
        config, old, changes = self.config, self.team, read_changes(env_config)
        size = config.team_size if size is None else read_size(size)
        if config.team_size is None and size is not None:
            check_own_size(factory_of(config), old)
        factory = factory_of(config).changed(changes)
        team = try_team(factory, size)
        check_resize(factory, old, team)
        settings = config.with_changes(config._changed | changes) if changes else {}
        self._become(self._config_for(team, **settings), lambda before: self._inherit(before, old))
        self._due = None

    def train(self) -> dict[str, Any]:
        self._enter_due_stages()
        return super().train()

    def follow_schedule(self, result: dict) -> None:
        """Enter every stage that `result` has reached.

        Tune saves after an iteration, and files the checkpoint under that iteration's metrics. So
        in a trial the team grows as the next iteration begins.
        """
        self._due = result["num_env_steps_sampled_lifetime"], result["team"]["settled_return"]
        if not is_tune_trial(self):
            self._enter_due_stages()

    @sharing_copies()
    def __init__(self, config: Any = None, *args: Any, **kwargs: Any) -> None:
        config = self._as_config(config).copy(copy_frozen=False)
        config.validate()
        probe_copies(config)
        factory, stages = factory_of(config), _stages_of(config)
        self._is_new = config._fitted_size is None  # its config was never built or saved
        if not self._is_new and config._fitted_size == config.team_size:
            stages = []  # a built algorithm's config, whose schedule may be under way
        sizes, changes = [x.size for x in stages], [x.env_config for x in stages]
        teams = check_sizes(factory, config.team_size, sizes, changes=changes)
        self._check_teams(config, teams)
        classes = [c for c in force_list(config.callbacks_class) if c is not GrowthCallback]
        config.callbacks([*classes, GrowthCallback])
        self._fit(config, teams[0])
        config._fitted_size = teams[0].size
        if stages or not config._first_size:
            config._first_size = teams[0].size
        else:
            self._stages_done = config.stages_reached()
        with self._without_greeting(config):
            super().__init__(config, *args, **kwargs)
        self._plan_scheduled_stage()
        greeting = self.config.callbacks_on_algorithm_init  # the algorithm is whole only now
        arguments = {"algorithm": self, "metrics_logger": self.metrics}
        make_callback("on_algorithm_init", self.callbacks, greeting, kwargs=arguments)

    # RLlib's setup() makes new callback objects and greets them. A rebuild keeps the first ones.
    @property
    def callbacks(self) -> list[RLlibCallback]:
        return [] if self._setting_up else self._callbacks

    @callbacks.setter
    def callbacks(self, callbacks: list[RLlibCallback]) -> None:
        if not (self._setting_up and self._callbacks):
            self._callbacks = callbacks

    def get_ctor_args_and_kwargs(self) -> tuple[tuple, dict[str, Any]]:
        return (self.config.get_saved_state(),), {}

    @property
    def _stages(self) -> list[Stage]:
        return _stages_of(self.config)

    @contextmanager
    def _without_greeting(self, config: Any) -> Iterator[None]:
        name, self._setting_up = "callbacks_on_algorithm_init", True
        greeting, vars(config)[name] = vars(config)[name], None
        try:
            yield
        finally:
            vars(getattr(self, "config", config))[name], self._setting_up = greeting, False

    def _enter_due_stages(self) -> None:
        if self._due is None:
            return
        (env_steps, recent_return), self._due = self._due, None
        while not self._schedule_paused and self._stages_done < len(self._stages):
            stage = self._stages[self._stages_done]
            if not stage.is_due(env_steps, recent_return):
                return
            try:
                self.begin_stage(stage.size, read_changes(stage.env_config))
            except Exception as error:
                self._schedule_paused = True
                error.add_note(
                    f"The team is still of size {label(self.team.size)}, and can train and save. "
                    "Its schedule is paused until resize() succeeds or a checkpoint is restored."
                )
                raise
            self._stages_done += 1
            self._plan_scheduled_stage()
            recent_return = float("nan")  # it was the old team's

    def _as_config(self, config: Any) -> AlgorithmConfig:
        """RLlib builds from a config, from its saved state, or from Tune's dict."""
        if isinstance(config, AlgorithmConfig):
            return config
        if config and "class" in config:
            return AlgorithmConfig.from_state(format1.upgrade_config(config))
        return self.get_default_config().update_from_dict(config or {})

    def _become(self, config: Any, load: Callable[[State], None]) -> None:
        """Rebuild from `config`, if any, and call `load` with the state from before, or go back."""
        old, before = self.config, self._undo_point()
        try:
            with uninterrupted():
                if config is not None:
                    self._rebuild(config)
                load(before)
        except BaseException:
            with uninterrupted():
                self._rebuild(old.copy(copy_frozen=False))
                self._load(before)
            raise
        if config is not None:
            gc.collect()  # the old learner is in a cycle, which would keep its whole replay

    def _config_for(self, team: Team, **changes: Any) -> AlgorithmConfig:
        config = self.config.copy(copy_frozen=False)
        vars(config).update(changes, _fitted_size=team.size)
        if team.size != self.team.size:
            config.team_size = team.size
        self._check_teams(config, [team])
        self._fit(config, team)
        config.validate()
        return config

    def _rebuild(self, config: AlgorithmConfig) -> None:
        self.cleanup()
        self.learner_group = self.env_runner_group = self.eval_env_runner_group = None
        self.config = config
        try:
            with self._without_greeting(config):
                self._env_id, self.env_creator = self._get_env_id_and_creator(config.env, config)
                self.setup(config)
        finally:
            config.freeze()

    def _undo_point(self) -> State:
        """A snapshot that `_load` and `_inherit` take. It need not be fit to save."""
        return self._snapshot()

    def _plan_scheduled_stage(self) -> None:
        """A stage has begun, and `_stages_done` says which comes next."""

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
        """The same from the snapshot of the team `old`, of the stage before."""


def _stages_of(config: AlgorithmConfig) -> list[Stage]:
    return read_schedule(config.growth_schedule)
