"""Running a command in a process that signals itself, and all that it started, at a given phase."""

import atexit
import json
import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from rllib_ina.algorithms.preset import TeamAlgorithm
from rllib_ina.cli.main import main
from rllib_ina.experiment import training
from toys import Signal

FUSE = Path("fuse.json")  # in the folder of the test, which Ray's workers share with the driver
PATIENCE = 180  # seconds, after which a run counts as hung

# Each process is forked from one that has done the slow imports.
context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(
    [
        "rllib_ina.experiment.training",
        "rllib_ina.experiment.plots",
        "rllib_ina.algorithms.preset",
        "torch._dynamo",
    ]
)


class Fused(Signal):
    """Counts a lit fuse down at each step, and sends the signal at zero."""

    def step(self, actions):
        if FUSE.exists():
            driver, number, steps, hang = json.loads(FUSE.read_text())
            FUSE.write_text(json.dumps([driver, number, steps - 1, hang]))
            if steps == 1:
                FUSE.unlink()
                send(driver, number)
                time.sleep(10 * PATIENCE * hang)
        return super().step(actions)


def send(driver, number):
    """Ctrl-C goes to the process group. The others go to every process, as Slurm sends them."""
    if number == signal.SIGINT:
        os.killpg(driver, number)
        return
    processes = [psutil.Process(driver), *psutil.Process(driver).children(recursive=True)]
    for process in sorted(processes, key=lambda process: process.pid == os.getpid()):
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def interrupted(arguments, phase=None, number=0):
    """The exit status of a command, run in the current folder."""
    process = context.Process(target=_drive, args=(arguments, phase, number))
    process.start()
    process.join(PATIENCE)
    status = process.exitcode
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    return status


def _drive(arguments, phase, number):
    os.setsid()
    pending = {phase}

    def reach(name, action):
        if name in pending:
            pending.clear()
            action()

    def now():
        send(os.getpid(), number)

    def light(steps, hang=False):
        return lambda: FUSE.write_text(json.dumps([os.getpid(), number, steps, hang]))

    def train(algorithm):
        reach("first iteration", light(11))  # inside its second fragment
        if algorithm.team.size == 3:
            reach("grown team's iteration", light(11))
            reach("hung step", light(3, hang=True))

    def score(trained, factory, size, episodes, seed, *options):
        if trained.env_steps:
            reach("final scoring" if seed == training.FINAL_SEED else "scoring", light(3))

    def setup(algorithm, config):
        if config.team_size == 3:
            reach("growth", now)

    def audit(event, details):
        if event == "os.rename":
            target = Path(details[1])
            if target.parent.name == "team_2" and any(target.parent.glob("[!.]*")):
                reach("save", now)  # some of its files are in place
            if target.name == "run.json" and (target.parent / "team_2/team.json").exists():
                reach("record", now)

    _before(TeamAlgorithm, "train", train)
    _before(TeamAlgorithm, "setup", setup)
    _before(training, "score_team", score)
    sys.addaudithook(audit)
    status = main(arguments)
    atexit._run_exitfuncs()  # Ray's among them, which a forked process would skip
    sys.exit(status)


def _before(owner, name, hook):
    usual = getattr(owner, name)

    def hooked(*arguments):
        hook(*arguments)
        return usual(*arguments)

    setattr(owner, name, hooked)
