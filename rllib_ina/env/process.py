"""An environment in a process of its own, for simulators of which a process can hold only one."""

import os
import pickle
import subprocess
import sys
import traceback
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial, reduce
from typing import Any

import cloudpickle

from rllib_ina.env.adapters.parallel import agents_of, as_parallel

CLOSING = 10  # seconds
# `multiprocessing` would run the user's script again, or fork a process that has threads.
START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.serve()"


class Attributes:
    """An object in the other process. Its attributes can be read, set and called."""

    def __init__(self, ask: Callable[..., Any], path: tuple[str, ...] = ()) -> None:
        vars(self).update(_ask=ask, _path=path)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        path = (*self._path, name)
        if name in ("step", "reset"):
            return partial(self._ask, "call", path)
        is_data, value = self._ask("get", path)
        return value if is_data else Attributes(self._ask, path)

    def __setattr__(self, name: str, value: Any) -> None:
        self._ask("set", self._path, name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._ask("call", self._path, *args, **kwargs)


class EnvProcess(Attributes):
    """What `make()` returns, as a parallel environment. Only `make` is pickled."""

    def __init__(self, make: Callable[[], Any]) -> None:
        process = subprocess.Popen(
            [sys.executable, "-c", START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the trainer, which then saves
        )
        super().__init__(partial(_ask, process))
        vars(self)["close"] = weakref.finalize(self, _close, process)
        self._ask("make", (), make)


def _ask(process: Any, verb: str, path: tuple[str, ...], /, *args: Any, **kwargs: Any) -> Any:
    try:
        process.stdin.write(cloudpickle.dumps((verb, path, args, kwargs)))
        process.stdin.flush()
        error, result = pickle.load(process.stdout)
    except EOFError, BrokenPipeError:
        raise RuntimeError(f"The environment's process died, with code {process.wait()}.") from None
    except KeyboardInterrupt:
        process.kill()  # its answer would be taken for the next one
        raise
    if error:
        raise error
    return result


def _close(process: Any) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=CLOSING)
    process.kill()
    process.wait()


def serve() -> None:
    """Answer requests until the other side closes the pipe."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that the simulator may print

    def answer(function: Callable[[], Any]) -> None:
        try:
            message = cloudpickle.dumps((None, function()))
        except EOFError:
            raise
        except Exception as error:
            message = pickle.dumps((_portable(error), None))
        answers.write(message)
        answers.flush()

    made: list[Any] = []
    answer(lambda: made.append(pickle.load(requests)[2][0]()))
    for env in made:
        with closing(env), suppress(EOFError, BrokenPipeError):
            parallel = as_parallel(env)
            while requests.peek(1):
                answer(partial(_perform, env, parallel, *pickle.load(requests)))


def _perform(env: Any, parallel: Any, verb: str, path: tuple, args: tuple, kwargs: dict) -> Any:
    if verb == "set":
        name, value = args
        return setattr(reduce(getattr, path, env), name, value)
    found = reduce(getattr, path, parallel)
    if verb == "call":
        return found(*args, **kwargs)
    if path == ("possible_agents",):
        return True, list(found and agents_of(parallel))
    is_data = not (callable(found) or hasattr(found, "step"))
    return is_data, found if is_data else None


def _portable(error: Exception) -> Exception:
    """The error, with its traceback as a note, in a form that survives pickling."""
    where = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    error.add_note(f"In the environment's process:\n{where}")
    return error
