"""Making a user's environment, at a given team size, from whatever they passed."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from numbers import Real
from typing import Any

import pettingzoo
from pettingzoo.utils.conversions import aec_to_parallel

from rllib_ina.env.adapters.ids import MissingExtra, find_maker
from rllib_ina.env.adapters.parallel import is_rllib_env
from rllib_ina.env.adapters.tuples import TupleEnv, has_tuple_spaces
from rllib_ina.env.known import known, split_id
from rllib_ina.errors import InputError, nearest
from rllib_ina.spec.layout import Layout
from rllib_ina.spec.limits import check_team_size
from rllib_ina.spec.sizes import Size, label, numbers, size_from
from rllib_ina.spec.team import AgentId, stem

DEFAULT_SIZE_KEY = "n_agents"
SizeKey = str | Sequence[str] | Callable[..., Mapping[str, Any]]
CONTEXT = ("worker_index", "vector_index")


class Noting(dict):
    """An `env_config` that notes the keys that an environment looks for."""

    asked: set[str]

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().get(key, default)


@dataclass(frozen=True)
class EnvFactory:
    """An environment, and what the user says of its team."""

    env: Any
    env_config: Mapping[str, Any] = field(default_factory=dict)
    size_key: SizeKey | None = None
    layout: Layout | Mapping[str, Layout] | None = None
    roles: Callable[[AgentId], Any] | None = None
    creator: Any = field(default=None, compare=False)  # what `tune.register_env` has for `env`
    state_layout: Layout | None = None
    fixed_roles: Mapping[str, Any] | None = None  # who plays each role that does not learn
    encoded: frozenset[str] = frozenset()  # the entries that the user's own networks read
    isolated: bool = False  # each copy needs a process of its own
    is_heavy: bool = False  # copies are costly
    worker_index: int = 0
    num_workers: int = field(default=0, compare=False)

    def role_of(self, agent: AgentId) -> str:
        return str(self.roles(agent)) if self.roles else stem(agent)

    @property
    def key(self) -> Any:
        facts = known(self.env)
        return size_from(self.size_key) or (facts.size_key if facts else DEFAULT_SIZE_KEY)

    @property
    def keys(self) -> tuple[str, ...]:
        """The arguments that size the team, unless a function names them."""
        key = self.key
        return () if callable(key) else (key,) if isinstance(key, str) else tuple(key)

    @property
    def given_size(self) -> Any:
        """The size that `env_config` has, if it has all of it."""
        is_given = self.keys and all(key in self.env_config for key in self.keys)
        return size_from([self.env_config[key] for key in self.keys]) if is_given else None

    def changed(self, changes: Mapping[str, Any]) -> EnvFactory:
        """With a stage's entries in its `env_config`."""
        for key in changes.keys() & set(self.keys):
            raise InputError(f"{key!r} sizes the team, so give it as the stage's size.")
        return replace(self, env_config={**self.env_config, **changes})

    @property
    def name(self) -> str:
        return getattr(self.env, "__name__", None) or str(self.env)

    def is_registered(self) -> bool:
        """Whether `env` is an id in a registry of environments. It imports known packages only."""
        if not isinstance(self.env, str) or ":" in self.env:
            return False
        try:
            self._factory()
        except InputError as error:
            return isinstance(error, MissingExtra)  # making it says what to install
        return True

    def entries(self, size: Size | None) -> dict[str, Any]:
        """The `env_config` for a size. None leaves the size to the environment."""
        if size is None:
            for key in self.keys:
                if isinstance(given := self.env_config.get(key), Real):
                    check_team_size(given, f"The environment's {key}")  # type: ignore[arg-type]
            return dict(self.env_config)
        check_team_size(max(parts := numbers(size)))
        if callable(self.key):
            return {**self.env_config, **self.key(*parts)}
        if len(parts) != len(self.keys):
            raise InputError(
                f"The size {label(size)} needs one number for each size key, and {self.name} has "
                f"{', '.join(self.keys)}. Give as many numbers, or set size_key."
            )
        return {**self.env_config, **dict(zip(self.keys, parts, strict=True))}

    def make(self, size: Size | None, vector_index: int = 0) -> Any:
        """A parallel PettingZoo environment or a `MultiAgentEnv`."""
        factory, entries = self._factory(), self.entries(size)
        indices = dict(zip(CONTEXT, (self.worker_index, vector_index), strict=True))
        try:
            if self.creator or is_rllib_env(factory):
                env = factory(_env_context()(entries, **indices, num_workers=self.num_workers))
            else:
                asked = inspect.signature(factory).parameters
                env = factory(**{k: x for k, x in indices.items() if k in asked} | entries)
        except TypeError as error:
            refused = [key for key in entries if f"keyword argument {key!r}" in str(error)]
            if not refused:
                raise
            advice = " Set size_key to the one that sizes its team." * (refused[0] in self.keys)
            hint = nearest(refused[0], self.argument_names())
            raise InputError(
                f"{self.name} takes no argument {refused[0]!r}.{hint}{advice}"
            ) from None
        except MissingExtra:
            raise
        except ValueError as error:
            raise InputError(f"{self.name} cannot be made with {dict(entries)}: {error}") from error
        return self._parallel(env)

    def argument_names(self) -> set[str]:
        """The settings that the environment seems to take, for hints."""
        factory, facts = self._factory(), known(self.env)
        if self.creator or is_rllib_env(factory):
            entries = type("Context", (Noting, _env_context()), {})(self.env_config, 0)
            entries.asked = set()
            factory(entries).close()
            return entries.asked
        return {
            *inspect.signature(factory).parameters,
            *(EnvFactory(self.env).keys if facts else ()),
        }

    def _factory(self) -> Callable[..., Any]:
        if self.creator or callable(self.env):
            return self.creator or self.env
        if not isinstance(self.env, str):
            raise InputError(
                f"The environment is {self.env!r}. Give .environment() an id, "
                '"module:callable", a registered name, a class or a factory.'
            )
        module, name = split_id(self.env)
        try:
            if module is None and ":" in name:
                return pkgutil.resolve_name(name)
            if module is not None:
                import_module(module)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"The environment {self.env!r} cannot be loaded: {error}.") from error
        return find_maker(name)

    def _parallel(self, env: Any) -> Any:
        if isinstance(env, pettingzoo.AECEnv):
            if not getattr(env, "metadata", {}).get("is_parallelizable"):
                raise InputError(
                    f"{self.name} is turn-based (AEC), and training needs agents that act at once. "
                    'If it changes only once a cycle, set metadata["is_parallelizable"] = True.'
                )
            return aec_to_parallel(env)
        if not is_rllib_env(env) and has_tuple_spaces(env):
            return TupleEnv(env)
        if not (hasattr(env, "possible_agents") or isinstance(env, pettingzoo.ParallelEnv)):
            raise InputError(
                f"{self.name} made a {type(env).__name__}, which has no possible_agents. Use a "
                "PettingZoo environment, an RLlib MultiAgentEnv, or a Gymnasium environment whose "
                "observation and action spaces are Tuples with an entry for each agent."
            )
        return env


def _env_context() -> Any:
    """Only an environment in RLlib's style needs it, and that has loaded RLlib already."""
    return pkgutil.resolve_name("ray.rllib.env.env_context:EnvContext")
