"""What a staged run is to do."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

from rllib_ina.algorithms import ALGORITHMS
from rllib_ina.errors import InputError
from rllib_ina.experiment.budgets import LEAST, Budget, budget, steps_for_episodes
from rllib_ina.experiment.folder import Location
from rllib_ina.spec.limits import MAX_EPISODE_STEPS, MAX_SEED
from rllib_ina.spec.sizes import Size, read_size, whole
from rllib_ina.spec.stages import read_changes
from rllib_ina.spec.team import Team


@dataclass(frozen=True)
class Plan:
    """Train each of `sizes` for its `steps`. What is left as None takes the task's default."""

    config: Any  # a TeamConfig, which the run copies
    sizes: Sequence[Size] | None = None
    steps: int | Sequence[int] | None = None
    _: KW_ONLY
    seed: int | None = None
    start: Location | None = None  # a checkpoint, export or run to start from
    method: str | None = None  # its name in comparisons
    episodes: int | None = None  # that score each size at its end
    evals: int = 0  # scorings within a stage, besides one at its start
    eval_episodes: int | None = None
    max_episode_steps: int = MAX_EPISODE_STEPS  # scoring ends an episode here
    stage_configs: Sequence[Mapping[str, Any]] = ()  # each stage's changes to env_config

    def __post_init__(self) -> None:
        if self.sizes:
            object.__setattr__(self, "sizes", [read_size(x, "A team's size") for x in self.sizes])
        if len(self.changes()) != len(self.sizes or [None]) or self.changes()[0]:
            raise InputError(
                "stage_configs needs an entry for each size. The first must be empty, since the "
                "first stage has the config's own env_config."
            )
        if self.config.growth_schedule:
            raise InputError("--team and --steps are the schedule here: leave growth_schedule out.")
        for seed in (self.seed, self.config.seed):
            check_seed(seed or 0)
        whole(self.evals, "evals", 0)
        self.scoring()
        if self.steps is not None:
            self.stage_steps()

    @property
    def algorithm(self) -> str:
        """The name in the registry, or else that of the class."""
        kind = self.config.algo_class
        names = {entry.path: name for name, entry in ALGORITHMS.items()}
        return names.get(f"{kind.__module__}:{kind.__name__}", kind.__name__)

    def changes(self) -> list[dict[str, Any]]:
        return list(map(read_changes, self.stage_configs or [{}] * len(self.sizes or [None])))

    def stage_steps(self, grown: bool = False) -> list[int]:
        """The steps of each stage. `grown` says that the run starts from a trained team."""
        stages = len(self.sizes or [None])
        if self.steps is None:
            return self._budget.steps(stages, grown or bool(self.start))
        given = self.steps if isinstance(self.steps, Sequence) else [self.steps]
        if len(given) not in (1, stages):
            raise InputError(
                f"--steps has {len(given)} values for {stages} team sizes: give one, or one each."
            )
        return [whole(steps, "steps") for steps in given] * (stages // len(given))

    @cached_property
    def _budget(self) -> Budget:
        from rllib_ina.rllib.growth import factory_of

        default, entry = budget(self.config.env), ALGORITHMS.get(self.algorithm)
        first = round(default.first_steps * (entry.first_budget if entry else 1))
        if default is LEAST:
            config = self.first_config()
            first = max(first, steps_for_episodes(factory_of(config), config.team_size))
            return default._replace(
                first_steps=first, later_steps=max(default.later_steps, first // 4)
            )
        return default._replace(first_steps=first)

    def scoring(self) -> dict[str, int]:
        default = budget(self.config.env)
        return {
            "episodes": whole(self.episodes or default.episodes, "episodes"),
            "evals": int(self.evals),
            "eval_episodes": whole(self.eval_episodes or default.eval_episodes, "eval_episodes"),
            "max_episode_steps": whole(self.max_episode_steps, "max_episode_steps"),
        }

    def first_config(self) -> Any:
        """A checked copy of the config, at the first size."""
        config = self.config.copy(copy_frozen=False)
        if self.sizes:
            config.team(size=self.sizes[0])
        if self.seed is not None:
            config.debugging(seed=self.seed)
        config.validate()
        return config

    def teams(self) -> list[Team]:
        """The team of each stage, once it is known that each can train and grow into the next."""
        from rllib_ina.env.check import check_sizes
        from rllib_ina.rllib.growth import factory_of, probe_copies

        probe_copies(config := self.first_config())
        later, changes = (self.sizes or [])[1:], self.changes()[1:]
        teams = check_sizes(factory_of(config), config.team_size, later, changes=changes)
        config.check_teams(teams)
        return teams

    def from_scratch(self) -> Plan:
        """The baseline: the last size alone, for the steps and scorings of all the stages."""
        if not self.sizes or len(self.sizes) < 2:
            raise InputError("To compare growing with scratch, give two sizes or more: --team 2,4.")
        steps, evals = sum(self.stage_steps()), self.evals * len(self.sizes)
        config = self.config.copy(copy_frozen=False)
        for changes in self.changes():
            config.env_config = {**config.env_config, **changes}
        last: Any = {"config": config, "sizes": self.sizes[-1:], "stage_configs": ()}
        return replace(self, **last, steps=steps, evals=evals, start=None)


def check_seed(seed: int) -> None:
    if whole(seed, "The seed", 0) > MAX_SEED:
        raise InputError(f"The seed is {seed}, and the limit is {MAX_SEED:,}.")
