"""Table 1 of Shi et al. (2022), on the paper's encoding: three kinds of sharing.

The default is "5 grown from 4", whose first stage is "4 from scratch". For "5 from scratch", pass
--team 5. The paper counts episodes, 20,000 and then 2,500; these budgets of steps stay within both.
"""

from rllib_ina import TeamDQNConfig
from rllib_ina.cli.example import run_example

methods = {
    sharing: TeamDQNConfig().team(sharing=sharing) for sharing in ("policy", "experience", "none")
}
methods["policy+paper"] = TeamDQNConfig().paper().team(sharing="policy")
for config in methods.values():
    config.environment("ina/pursuit-v0", env_config={"encoding": "codes"})

if __name__ == "__main__":
    run_example(methods, sizes=[4, 5], steps=[80_000, 7000])
