"""`rllib-ina compare`: train methods over seeds, or read finished runs, and report on them."""

from argparse import Namespace
from pathlib import Path

from rich.console import Console

from rllib_ina.cli.main import parser
from rllib_ina.errors import InputError

READING_OPTIONS = ("targets", "out", "threshold")


def run(options: Namespace) -> int:
    console = Console(highlight=False, markup=False, emoji=False)
    out = options.out.expanduser().absolute()
    paths = [Path(target).expanduser() for target in options.targets]
    if options.threshold is not None and not abs(options.threshold) < float("inf"):
        raise InputError(f"--threshold must be a finite number, not {options.threshold}.")
    if len(paths) > 1 or paths[0].is_dir():
        _refuse_training_options(options)
    else:
        from rllib_ina.cli.compare.trials import plan_trials

        trials = plan_trials(options, out)
        from rllib_ina.cli.compare.running import run_trials

        if status := run_trials(trials, out, console):
            return status
        paths = [trial.folder.path for trial in trials]
    from rllib_ina.cli.compare.report import report
    from rllib_ina.cli.compare.runs import read_study

    report(read_study(paths), options.threshold, out, console)
    return 0


def _refuse_training_options(options: Namespace) -> None:
    defaults = vars(parser().parse_args(["compare", ".", "--out", "."]))
    for name, default in defaults.items():
        if name not in READING_OPTIONS and getattr(options, name) != default:
            raise InputError(
                f"--{name.replace('_', '-')} is for training on one environment. "
                "Given folders, compare only reads their runs."
            )
