"""`rllib-ina check`."""

from argparse import Namespace

from rllib_ina.cli.environment import default_algorithm, factory_from, stage_configs
from rllib_ina.env.check import check_sizes
from rllib_ina.spec.layout import show
from rllib_ina.spec.sizes import label
from rllib_ina.spec.team import Role

STEPS = 50


def run(options: Namespace) -> None:
    factory, sizes = factory_from(options), options.team or [None]
    teams = check_sizes(factory, sizes[0], sizes[1:], STEPS, stage_configs(options)[1:])
    for team in teams:
        print(f"Size {label(team.size)}: {len(team.agents)} agents")
        for role in team.roles:
            print(*_lines(role), sep="\n")

    grows = (
        " and change size as given"
        if len(teams) > 1
        else ". Give two sizes in --team to check growth"
    )
    print(f"{factory.name} can train with {default_algorithm(teams[0])}{grows}.")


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
