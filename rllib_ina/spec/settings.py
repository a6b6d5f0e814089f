"""The settings that all update rules share. A rule adds its own in a subclass.

Each is declared once, with its default, range and help. A subclass may give it another default.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np

from rllib_ina.errors import InputError
from rllib_ina.spec.ranges import (
    FLAG,
    POSITIVE,
    SHARE,
    Range,
    count,
    each,
    number,
    one_of,
    optional,
)

Scheduled = float | Sequence[Sequence[float]]
"""A constant, or RLlib's [[lifetime steps, value], ...], which is interpolated."""

MEMORY = 64  # numbers in a recurrent policy's state
SEQUENCE = 32  # steps through which it learns at a time; a power of two
ACTIVATIONS = ("relu", "tanh", "elu", "gelu", "silu")
ENCODERS = Range(
    lambda x: (
        isinstance(x, Mapping)
        and all(isinstance(key, str) and callable(make) for key, make in x.items())
    ),
    "a dict from the names of entries to classes or functions that make a torch.nn.Module",
)


def value_at(value: Scheduled, steps: float) -> float:
    if np.ndim(value) == 0:
        return float(value)  # type: ignore[arg-type]
    return float(np.interp(steps, *np.transpose(value)))


def entries_of(key: str) -> list[str]:
    return [name.strip() for name in key.split(",")]


class Declaration(NamedTuple):
    range: Range
    help: str
    group: str  # "structure": weights fit only under the same value; "growth": `.growth()` takes it


def setting(default: Any, allowed: Range, help: str, group: str = "training") -> Any:
    metadata = {"declaration": Declaration(allowed, help, group)}
    return field(default_factory=lambda: deepcopy(default), metadata=metadata)


@dataclass(frozen=True)
class Architecture:
    """All that is needed to play a team's weights."""

    sharing: str = setting(
        "policy",
        one_of("none", "experience", "policy"),
        "What the agents of a role share.",
        "structure",
    )
    networks: str = setting(
        "pooled",
        one_of("dense", "pooled"),
        "Whether sets of entities are pooled, so that a network fits any team size.",
        "structure",
    )
    pooling: str = setting(
        "attention", one_of("attention", "sum"), "How a set's codes are combined.", "structure"
    )
    fcnet_hiddens: tuple[int, ...] = setting(
        (64, 64), each(count(1), "a list of layer widths"), "The hidden layers.", "structure"
    )
    fcnet_use_layernorm: bool = setting(True, FLAG, "LayerNorm in hidden layers.", "structure")
    fcnet_activation: str = setting(
        "relu", one_of(*ACTIVATIONS), "The activation of hidden layers.", "structure"
    )
    memory: bool = setting(False, FLAG, "Whether policies are recurrent.", "structure")
    encoders: Any = setting(
        None, optional(ENCODERS), "Your own networks for entries of the observation.", "structure"
    )
    agent_bias: bool = setting(
        True,
        FLAG,
        "Whether a shared policy has an output bias for each agent, so that like ones can differ.",
        "structure",
    )
    normalize: bool = setting(True, FLAG, "Standardise observations and values.", "structure")
    compress_outliers: bool = setting(
        True,
        FLAG,
        "Whether a feature's extreme values are compressed and left out of its statistics, "
        "instead of clipped.",
        "structure",
    )
    padding_code: bool = setting(
        True,
        FLAG,
        "Whether pooled networks can tell how many rows of a set are padding.",
        "structure",
    )

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return {
            name: own.metadata["declaration"]
            for base in reversed(cls.__mro__)
            for name, own in getattr(base, "__dataclass_fields__", {}).items()
            if own.metadata
        }

    def group(self, name: str) -> dict[str, Any]:
        data = self.as_data()
        return {k: data[k] for k, x in self.declarations().items() if x.group == name}

    def as_data(self) -> dict[str, Any]:
        """Files hold no code, so encoders are there only by the entries that they read."""
        data = {name: getattr(self, name) for name in self.declarations()}
        return data | {"encoders": sorted(self.encoders or ()) or None}

    @property
    def encoded(self) -> frozenset[str]:
        """The blocks and images that `encoders` read. A key may list several, with commas."""
        return frozenset(name for key in self.encoders or () for name in entries_of(key))

    @property
    def architecture(self) -> Architecture:
        return Architecture(**{f.name: getattr(self, f.name) for f in fields(Architecture)})


@dataclass(frozen=True)
class Settings(Architecture):
    """Everything that learning depends on."""

    gamma: float | None = setting(
        None, optional(number(0, 1)), "The discount. None fits it to rewards and terminations."
    )
    train_batch_size_per_learner: int = setting(96, count(1), "Team steps in a batch.")
    adam_betas: tuple[float, float] = setting(
        (0.9, 0.999),
        each(number(0, 0.999999), "two numbers from 0 to below 1", 2),
        "The decay of Adam's two moments.",
    )
    grad_clip: float | None = setting(
        None, optional(POSITIVE), "The largest norm of one network's gradient."
    )
    policy_averaging: float = setting(
        0.001, SHARE, "How far the weights that play move to those that learn, at each update."
    )
    greedy_share: float = setting(
        1 / 16,
        number(0, 0.5),
        "The share of training's episodes that test greedy play. With 0 a team plays greedily.",
    )
    num_envs_per_env_runner: int = setting(16, count(1), "Copies of the environment in a runner.")
    rollout_fragment_length: Any = setting(25, count(1), "Steps of each copy in a rollout.")

    newcomers: str = setting(
        "clone", one_of("random", "clone"), "The weights that a new agent starts with.", "growth"
    )
    advice_weight: float = setting(0.0, number(0), "β, the weight of teachers' advice.", "growth")
    advice_half_life: float | None = setting(
        1000, optional(POSITIVE), "The updates in which β halves. None keeps it.", "growth"
    )
    frozen_teachers: bool = setting(
        True, FLAG, "Whether the team that plays gives the advice, and not the learner.", "growth"
    )
    judging_share: float = setting(
        0.15,
        number(0, 0.5),
        "The most of a run's steps that matches with the team that plays take. With 0 the learner "
        "plays.",
        "growth",
    )

    def for_team(self, agents: int) -> Self:
        """With the defaults that depend on the number of agents."""
        return self

    def rollout_length(self, runners: int, learners: int) -> int:
        return self.rollout_fragment_length

    def check(self) -> None:
        """Raise `InputError` for a value that is out of range, or that contradicts another."""
        for name, declaration in self.declarations().items():
            declaration.range.check(name, getattr(self, name))
        if self.sharing == "policy" and self.newcomers == "random":
            raise InputError(
                'With sharing="policy" a newcomer joins the shared network, so newcomers="random" '
                'cannot hold. Use sharing="none" or "experience" with it.'
            )


@dataclass(frozen=True)
class CriticSettings(Settings):
    """For rules in which a critic trains an actor."""

    critic: str = setting(
        "central",
        one_of("central", "local"),
        "Whether a critic sees the whole team, or its own agent alone.",
        "structure",
    )
    use_state: bool | str = setting(
        "auto",
        one_of("auto", True, False),
        "Whether central critics read the environment's state(). Auto: where it adds something.",
    )
    critic_warmup: int = setting(
        800, number(0), "The updates after a growth in which only critics learn.", "growth"
    )

    def check(self) -> None:
        super().check()
        if (self.critic, self.networks, len(self.fcnet_hiddens)) == ("central", "pooled", 1):
            raise InputError(
                "A pooled critic needs two or more fcnet_hiddens: before and after pooling."
            )
        if self.critic == "local" and self.use_state is True:
            raise InputError('A local critic cannot read the state. Set critic="central".')
