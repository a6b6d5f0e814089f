"""A policy's memory: a minimal GRU (Feng et al., 2024), whose gates read the input alone.

The state is then linear in the one before, so a sequence needs log₂ of its length in steps.
"""

import math

import torch
from torch import Tensor

from rllib_ina.nn.features import Features
from rllib_ina.nn.stack import Layer, Layers, Weights, linear, units
from rllib_ina.spec.settings import MEMORY, SEQUENCE

WRITE, READ = "memory/write", "memory/read"
LONGEST = 64  # steps; before learning, the units forget at time scales from 2 to this


def memory_layers(hidden: int) -> Layers:
    write = Layer(units(hidden), {"gate": MEMORY, "candidate": MEMORY}, gain=2.0)
    return {WRITE: write, READ: Layer(units(MEMORY), units(hidden), gain=2.0)}


def remember(w: Weights, x: Tensor, features: Features) -> Tensor:
    """The state after each row. A row that `follows` none starts from its stored state."""
    assert features.memory is not None
    gate, candidate = linear(x, w[WRITE]).chunk(2, -1)
    slowness = torch.arange(MEMORY, device=x.device) * (math.log(LONGEST) / MEMORY)
    share = features.keep_alive((gate - slowness).sigmoid())
    kept, written = 1 - share, share * candidate
    if features.follows is None:
        return kept * features.memory + written
    kept, written, stored, follows = (
        part.unflatten(1, (-1, SEQUENCE))
        for part in (kept, written, features.memory, features.follows)
    )
    follows = _later(follows[:, :, 1:], 1)
    state, kept = written + kept * (1 - follows) * stored, kept * follows
    for level in range(SEQUENCE.bit_length() - 1):  # the scan of Hillis and Steele
        gap = 1 << level
        state = state + kept * _later(state[:, :, :-gap], gap)
        kept = kept * _later(kept[:, :, :-gap], gap)
    return state.flatten(1, 2)


def _later(x: Tensor, steps: int) -> Tensor:
    return torch.nn.functional.pad(x, (0, 0, steps, 0))
