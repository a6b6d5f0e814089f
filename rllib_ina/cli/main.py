"""The `rllib-ina` command. Each subcommand's module loads only when it is called."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from rllib_ina.algorithms import ALGORITHMS
from rllib_ina.cli import process, values
from rllib_ina.cli.config_file import with_file
from rllib_ina.errors import InputError
from rllib_ina.spec.limits import MAX_EPISODE_STEPS, MAX_SEED, MAX_TEAM_SIZE

ENV_HELP = 'a PettingZoo id such as ina/box_pushing-v0, or "module:callable"'


def main(arguments: list[str] | None = None) -> int:
    def command() -> int | None:
        options = read_options(sys.argv[1:] if arguments is None else arguments)
        process.configure(getattr(options, "address", None))
        return import_module(f"rllib_ina.cli.{options.command}").run(options)

    return exit_status(command)


def read_options(arguments: list[str]) -> Namespace:
    options = parser().parse_args(arguments)
    if getattr(options, "config", None):
        options = with_file(parser(exit_on_error=False), arguments)
    if not getattr(options, {"train": "env", "compare": "targets"}.get(options.command, "command")):
        raise InputError("Name the environment, here or as env in the file of --config.")
    if options.command == "compare" and not options.out:
        raise InputError("compare needs --out, a folder for its runs and its report.")
    return options


def exit_status(command: Callable[[], int | None]) -> int:
    """Run a command. What the user can mend gets a message in place of a traceback."""
    try:
        return command() or 0
    except (InputError, OSError, MemoryError) as error:
        cause = f"Out of memory. {error}" if isinstance(error, MemoryError) else error
        print(f"rllib-ina: {cause}", *getattr(error, "__notes__", ()), file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        for note in getattr(stop, "__notes__", ()):
            print(note)
        return 130


def parser(exit_on_error: bool = True) -> ArgumentParser:
    about = "Train a team, add agents, and carry on."
    top = ArgumentParser(prog="rllib-ina", description=about, exit_on_error=exit_on_error)
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, exit_on_error=exit_on_error
        )

    train = command("train", "train a team, growing it through the given sizes")
    train.add_argument("env", nargs="?", help=ENV_HELP)
    add_training_options(train)
    train.add_argument(
        "--algo",
        choices=ALGORITHMS,
        help="default: that of a saved run, else maddpg-ina for continuous actions and at most 8 "
        "agents, else mappo",
    )
    train.add_argument("--paper", action="store_true", help="use the published method and settings")
    add_run_options(train)

    train.add_argument("--address", help="the Ray cluster to run on (default: start one here)")
    for flag, meaning in {
        "--runners": "remote environment runners",
        "--envs-per-runner": "environments on each runner",
        "--learners": "remote learners",
    }.items():
        train.add_argument(flag, type=values.count_or_zero, metavar="N", help=meaning)
    for role in ("learner", "runner"):
        train.add_argument(
            f"--gpus-per-{role}", type=float, metavar="X", help=f"GPUs for each {role}"
        )

    check = command("check", "say whether an environment can train and grow")
    check.add_argument("env", help=ENV_HELP)
    check.add_argument("--team", type=values.sizes, metavar="N[,N…]", help="the sizes to check")
    add_stage_arguments(check)
    add_environment_options(check)

    evaluate = command("eval", "score a trained team on fresh episodes")
    add_playing_options(evaluate)
    evaluate.add_argument(
        "--episodes", type=values.count, help="default: 1,000 or more on ina/ tasks, else 100"
    )
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")

    render = command("render", "film a trained team")
    add_playing_options(render)
    render.add_argument("--episodes", type=values.count, default=3, help="default: 3")
    render.add_argument("--fps", type=values.count, help="default: the environment's own rate")
    render.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .gif or .mp4")

    export = command("export", "write a team for deployment")
    export.add_argument(
        "checkpoint", type=Path, help="a checkpoint, or a run's folder for its newest team"
    )
    export.add_argument("--out", type=Path, required=True, metavar="DIR")
    export.add_argument("--onnx", action="store_true", help="write team.onnx too")
    add_fitting_options(export)

    compare = command("compare", "answer whether growing paid, over methods and seeds")
    compare.add_argument(
        "targets", nargs="*", metavar="ENV|RUN", help="an environment to train on, or finished runs"
    )
    add_training_options(compare)
    compare.add_argument(
        "--methods",
        metavar="M[,M…]",
        help="each is scratch, or ALGO with +paper, +scratch or both "
        "(default: the default algorithm, and scratch)",
    )
    compare.add_argument("--seeds", type=values.count, default=3, metavar="N", help="default: 3")
    compare.add_argument(
        "--threshold", type=float, help="the return to time (default: scratch's final score)"
    )
    compare.add_argument("--out", type=Path, metavar="DIR", help="run again to resume")
    return top


def add_environment_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--size-key",
        type=values.size_key,
        metavar="KEY[,KEY…]",
        help="the arguments that size the team (default: n_agents)",
    )
    add("--layout", metavar="module:callable", help="from a size to the blocks of an observation")
    add("--roles", metavar="module:callable", help="from an agent's id to its role")
    add(
        "--encoders", metavar="module:dict", help="your own networks for entries of the observation"
    )
    add(
        "--fixed-role",
        type=values.role_assignment,
        action="append",
        default=[],
        metavar="ROLE=PLAYER",
        help="a role that does not learn: module:callable, a saved team, or a folder of them",
    )
    add(
        "--env-arg",
        type=values.assignment,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="an argument for the environment",
    )


def add_stage_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--stage-arg",
        type=values.stage_assignment,
        action="append",
        default=[],
        metavar="STAGE:KEY=VALUE",
        help="an argument for the environment from that stage on, where 2 is the second size",
    )


def add_training_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", type=Path, metavar="FILE", help="YAML with flags as keys; a flag here wins")
    add(
        "--team",
        type=values.sizes,
        metavar="N[,N…]",
        help=f"the team's sizes in order, such as 2,4 or 3x3,5x6, each at most {MAX_TEAM_SIZE:,}",
    )
    add(
        "--steps",
        type=values.counts,
        metavar="N[,N…]",
        help="environment steps for each size (default: each ina/ task's own, else 200k)",
    )
    add_environment_options(parser)
    add_stage_arguments(parser)
    add(
        "--set",
        type=values.assignment,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="any setting of the config",
    )
    add_scoring_options(parser)


def add_scoring_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--episodes", type=values.count, help="that score each size (default: as for eval)")
    add(
        "--evals",
        type=values.count_or_zero,
        metavar="N",
        help="also score at the start of each stage and N times in it",
    )
    add(
        "--eval-episodes",
        type=values.count,
        metavar="N",
        help="for each of those (default: 200 on ina/ tasks, else 20)",
    )
    add_episode_limit(parser)


def add_episode_limit(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--max-episode-steps",
        type=values.count,
        default=MAX_EPISODE_STEPS,
        metavar="N",
        help=f"end a scored or filmed episode after N steps (default: {MAX_EPISODE_STEPS:,})",
    )


def add_run_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--seed",
        type=values.count_or_zero,
        help=f"at most {MAX_SEED:,} (default: drawn at random, and saved with the run)",
    )
    add("--out", type=Path, metavar="DIR", help="default: a new folder under runs/")
    add(
        "--from",
        dest="start",
        type=Path,
        metavar="PATH",
        help="start from a checkpoint, export or run",
    )
    add("--resume", action="store_true", help="carry on the run in --out")


def add_playing_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "checkpoint",
        type=Path,
        help="a checkpoint, an export, or a run's folder for its newest team",
    )
    add("--seed", type=values.count_or_zero, default=0, help="of the episodes")
    add_episode_limit(parser)
    add_fitting_options(parser)


def add_fitting_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--team", type=values.size, metavar="N", help="another size than it trained at")
    add("--env", help="default: the environment that it trained on, if that is a registered id")
    add_environment_options(parser)


if __name__ == "__main__":
    sys.exit(main())
