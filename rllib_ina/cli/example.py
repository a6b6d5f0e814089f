"""The command line of a script in `tuned_examples/`."""

import sys
from argparse import ArgumentParser
from typing import Any

from rllib_ina.cli import process, values
from rllib_ina.cli.main import (
    add_run_options,
    add_scoring_options,
    add_stage_arguments,
    exit_status,
)
from rllib_ina.cli.train import train_and_show
from rllib_ina.spec.sizes import Size


def run_example(methods: dict[str, Any], sizes: list[Size], steps: list[int]) -> None:
    """Train one of `methods`, which are configs by name. Flags override the arguments."""
    parser = ArgumentParser(description=sys.modules["__main__"].__doc__, allow_abbrev=False)
    parser.add_argument("--method", choices=methods, default=next(iter(methods)))
    parser.add_argument("--team", type=values.sizes, default=sizes, metavar="N[,N…]")
    parser.add_argument("--steps", type=values.counts, metavar="N[,N…]", help=f"default: {steps}")
    add_run_options(parser)
    add_scoring_options(parser)
    add_stage_arguments(parser)
    options = parser.parse_args()
    options.steps = options.steps or (steps + steps[-1:] * len(options.team))[: len(options.team)]
    process.configure()
    config = methods[options.method]
    config.torch_compile_learner = config.torch_compile_worker = None  # the run's length decides
    sys.exit(exit_status(lambda: train_and_show(config, options.method, options)))
