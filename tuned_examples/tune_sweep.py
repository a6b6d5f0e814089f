"""A Tune sweep over the advice weight β and the seed, on box-pushing from 2 agents to 4."""

from argparse import ArgumentParser
from pathlib import Path

from ray import tune

from rllib_ina import MADDPGINAConfig, Stage
from rllib_ina.compat.ray import start_ray
from rllib_ina.compat.torch import has_compiler

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400_000, help="for each of the two sizes")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()

    config = (
        MADDPGINAConfig()
        .environment("ina/box_pushing-v0")
        .team(size=2)
        .growth(
            schedule=[Stage(size=4, at_env_steps=options.steps)],
            advice_weight=tune.grid_search([0.0, 1.0, 10.0]),
        )
        .debugging(seed=tune.grid_search(list(range(options.seeds))))
        .framework(torch_compile_learner=options.steps >= 100_000 and has_compiler())
    )
    run_config = tune.RunConfig(
        storage_path=str(options.out.absolute()),
        stop={"num_env_steps_sampled_lifetime": 2 * options.steps},
        verbose=1,
    )
    start_ray()
    results = tune.Tuner("MADDPG-INA", param_space=config, run_config=run_config).fit()
    print(results.get_dataframe().groupby("config/advice_weight")["team/return_per_agent"].mean())
