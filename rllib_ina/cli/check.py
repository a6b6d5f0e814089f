"""`rllib-ina check`."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from rllib_ina.cli.environment import default_algorithm, factory_from, stage_configs
from rllib_ina.env.check import check_sizes, trial
from rllib_ina.env.copies import sharing_copies
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.order import better_order, signatures
from rllib_ina.env.probe import Findings, probe
from rllib_ina.errors import InputError
from rllib_ina.spec.layout import show
from rllib_ina.spec.sizes import Size, label
from rllib_ina.spec.team import Role, Team

STEPS = 50


@sharing_copies()
def run(options: Namespace) -> None:
    factory, changes = factory_from(options), stage_configs(options)
    sizes: list[Size | None] = options.team or [None]
    findings = probe(factory, sizes[0])
    factory = findings.applied_to(factory)
    teams = check_sizes(factory, sizes[0], sizes[1:], STEPS, changes[1:])
    for team in teams:
        print(f"Size {label(team.size)}: {len(team.agents)} agents")
        for role in team.roles:
            print(*_lines(role), sep="\n")
    print(*(f"- {line}" for line in _notes(factory, findings, teams)), sep="\n")
    if factory.layout and len(teams) > 1 and not any(changes):
        _check_order(factory, sizes)

    grows = (
        " and change size as given"
        if len(teams) > 1
        else ". Give two sizes in --team to check growth"
    )
    print(f"{factory.name} can train with {default_algorithm(teams)}{grows}.")


def _lines(role: Role) -> list[str]:
    agents = [str(agent) for agent in role.agents]
    if len(agents) > 4:
        agents[1:-1] = "…"
    images = [f"image {leaf.name} {leaf.space.shape}" for leaf in role.observations.images]
    mask = f", masked in its {'info' if role.mask_in_info else 'observation'}" * role.masked
    return [
        f"  role {role.name}: {', '.join(agents)}",
        f"    sees  {', '.join(filter(None, [show(role.blocks), *images]))}",
        f"    acts  {role.action_space}{mask}",
    ]


def _notes(factory: EnvFactory, findings: Findings, teams: list[Team]) -> Iterator[str]:
    if findings.interferes:
        yield "Found: copies in one process interfere, so each gets a process of its own."
    if findings.is_slow:
        yield "Found: a copy takes over a second to start, so training makes few."
    if findings.repeats is False:
        yield (
            "Found: a seed does not repeat its episode. Runs cannot repeat or resume exactly, "
            "and the guard's matches are noisier. Seed all its randomness in reset()."
        )
    if teams[0].has_fresh_ids:
        yield "Found: agents spawn under new ids. They take turns in the slots listed above."
    if factory.roles is None:
        yield "Assumed: agents with like ids and spaces are alike, and share a policy (--roles)."
    blocks = {block.name: block for team in teams for role in team.roles for block in role.blocks}
    for name, block in blocks.items():
        if block.count is not None:
            order = "matters" if block.ordered else "means nothing"
            row = list(block.padding) if block.padding else "zeros"
            padding = f", and a row of {row} is padding" * bool(block.features > 1 or block.padding)
            yield f"Assumed: the order of the set {name!r} {order}{padding} (--layout)."
    yield "Assumed: an agent that is missing and not flagged as finished is resting."


def _check_order(factory: EnvFactory, sizes: list[Size | None]) -> None:
    by_name: dict[str, list[tuple[Role, np.ndarray]]] = {}
    for team, rollout in (trial(factory, size, STEPS) for size in sizes):
        for role, columns in zip(team.roles, rollout.columns, strict=False):
            if role.width and len(obs := columns["obs"][columns["alive"][..., 0] > 0]):
                by_name.setdefault(role.name, []).append((role, signatures(role, obs)))
    for name, seen in by_name.items():
        if order := better_order(*zip(*seen, strict=True)):
            raise InputError(
                f"The layout of {name!r} seems to be in the wrong order: its bounds and first "
                f"observations fit {', '.join(order)} much better."
            )
