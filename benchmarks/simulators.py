"""All the glue for two simulators that others wrote.

pip install magent2 sumo-rl libsumo eclipse-sumo
"""

import os
from importlib import import_module
from importlib.resources import files

from pettingzoo.utils import AgentSelector

GRIDS = {
    4: ("2x2grid/2x2.net.xml", "2x2grid/2x2.rou.xml"),
    9: ("3x3grid/3x3Grid2lanes.net.xml", "3x3grid/routes14000.rou.xml"),
}


def lights(n_agents: int = 4) -> object:
    os.environ.update(SUMO_HOME=import_module("sumo").SUMO_HOME, LIBSUMO_AS_TRACI="1")
    module = import_module("sumo_rl.environment.env")
    module.agent_selector = AgentSelector  # PettingZoo has renamed it
    net, routes = (str(files("sumo_rl") / "nets" / name) for name in GRIDS[n_agents])
    return module.parallel_env(
        net_file=net, route_file=routes, num_seconds=500, sumo_warnings=False
    )


def pursuit(map_size: int = 20) -> object:
    task = import_module("magent2.environments.adversarial_pursuit_v4")
    return task.parallel_env(map_size=map_size, max_cycles=100)


def stand_still(observation: object) -> int:
    return 6
