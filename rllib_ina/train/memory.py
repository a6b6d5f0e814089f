"""Refusing, before anything is built, a team that the machine cannot train."""

from rllib_ina.errors import InputError
from rllib_ina.nn.critics import DenseCritic, PooledCritic
from rllib_ina.nn.encoder import ENTITY_CODE
from rllib_ina.nn.entities import is_pooled
from rllib_ina.nn.networks import Network
from rllib_ina.nn.stack import row_width
from rllib_ina.rules.rule import Rule
from rllib_ina.spec.limits import usable_memory

FLOAT = 4  # bytes
WEIGHT_COPIES = 6  # weights, targets or averages, two moments, and a gradient in two forms
ROLLOUT_COPIES = 3  # as steps, as columns and as transitions


def check_memory(rule: Rule, rollout_steps: int) -> None:
    """The estimate is a low one, so that it refuses only what cannot fit."""
    networks = [x for r in range(len(rule.team.roles)) for x in rule.networks(r).values()]
    buffer = rule.buffer("cpu")
    weights = sum(network.copies * row_width(network.layers) for network in networks)
    batch = rule.batch_size * max(map(_activations, networks))
    rollout = ROLLOUT_COPIES * rollout_steps * buffer.row_bytes
    needs = [
        (FLOAT * WEIGHT_COPIES * weights, "Lower fcnet_hiddens, or share a pooled policy."),
        (FLOAT * batch, "Lower train_batch_size_per_learner or minibatch_size."),
        (rollout, "Lower num_envs_per_env_runner or rollout_fragment_length."),
        (buffer.capacity * buffer.row_bytes, "Keep fewer steps to learn from."),
    ]
    if (total := sum(size for size, _ in needs)) > (limit := usable_memory()):
        raise InputError(
            f"Training {len(rule.team.agents):,} agents needs at least {total / 1e9:,.1f} GB, and "
            f"the limit on this machine is {limit / 1e9:,.1f} GB. {max(needs)[1]}"
        )


def _activations(network: Network) -> int:
    """The numbers that a pass keeps for its gradient, for one step of the team."""
    role, architecture = network.role, network.architecture
    entities = sum(b.read_count or b.rays for b in role.blocks if is_pooled(b, architecture))
    each = role.width + role.observations.pixel_count + 3 * ENTITY_CODE * entities
    each += 2 * sum(network.hiddens)
    if isinstance(network, DenseCritic):
        each += network.layers["hidden/0"].fan_in
    views = network.copies if isinstance(network, PooledCritic) else 1
    turns = len(role.agents) if architecture.sharing == "experience" else 1
    return each * len(role.agents) * views * turns
