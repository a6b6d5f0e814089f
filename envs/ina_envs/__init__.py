"""Three cooperative tasks for teams of any size. Importing registers them with PettingZoo."""

from pettingzoo import register

register("parallel", "ina/box_pushing-v0", "ina_envs.box_pushing:BoxPushingEnv")
register("parallel", "ina/pursuit-v0", "ina_envs.pursuit:PursuitEnv")
register("parallel", "ina/waterworld-v0", "ina_envs.waterworld:WaterworldEnv")
