"""A team's runners. Waits on remote ones can be stopped, and their errors reach the driver."""

import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rllib_ina.compat.ray import LightRunnerGroup
from rllib_ina.data.rollout import Rollout
from rllib_ina.errors import InputError
from rllib_ina.waiting import stop_requested, waiting

SAMPLING = "rollout"  # the tag of these requests
POLL, CLOSING = 0.5, 3.0  # seconds
REMOTE_WAIT = "a remote runner. Its environment may have hung, or be very slow"


class Failure(NamedTuple):
    """An error on a remote runner. Raised there, it would only start a loop of restarts."""

    traceback: str


class RunnerGroup(LightRunnerGroup):
    def __init__(self, config: Any, **options: Any) -> None:
        self.sampling: set[int] = set()  # the remote runners that owe a rollout
        super().__init__(config, **options)

    @property
    def idle(self) -> list[int]:
        return [runner for runner in self.healthy_worker_ids() if runner not in self.sampling]

    def start_sampling(self, request: Any) -> None:
        if idle := self.idle:
            collect = partial(_catching, lambda runner: runner.collect(request))
            super().foreach_env_runner_async(collect, SAMPLING, remote_worker_ids=idle)
            self.sampling.update(idle)

    def finish_sampling(self, rollouts: list[Rollout], timeout: float | None) -> None:
        """Add to `rollouts` those that arrive in time. A late one comes with a later round."""
        start, arrived = time.monotonic(), {}
        try:
            with waiting(REMOTE_WAIT):
                while self.sampling and (timeout is None or time.monotonic() - start <= timeout):
                    wait = min(POLL, timeout or POLL)
                    ready = super().fetch_ready_async_reqs(tags=SAMPLING, timeout_seconds=wait)
                    arrived.update(ready)
                    self.sampling = self.sampling.difference(arrived) & {*self.healthy_worker_ids()}
        finally:
            rollouts += [x for _, x in sorted(arrived.items()) if isinstance(x, Rollout)]
        _checked(list(arrived.values()))
        if self.sampling and not arrived:
            raise InputError(
                f"No runner delivered its rollout within sample_timeout_s={timeout}. Raise it, set "
                "it to None, or lower rollout_fragment_length."
            )

    def foreach_env_runner(
        self, func: Any, *, local_env_runner: bool = True, **options: Any
    ) -> Any:
        if isinstance(func, str) or options.get("return_obj_refs") or not self.num_remote_workers():
            return super().foreach_env_runner(func, local_env_runner=local_env_runner, **options)
        local = [func(self.local_env_runner)] if local_env_runner and self.local_env_runner else []
        if options.get("remote_worker_ids") == []:
            return local
        with waiting(REMOTE_WAIT):
            remote = super().foreach_env_runner(
                partial(_catching, func), local_env_runner=False, **options
            )
        return local + _checked(remote)

    def map(self, functions: list[Callable], runners: list[int]) -> list[Any]:
        """Run one function on each of these remote runners. One that dies gives no result."""
        by_runner = dict(zip(runners, functions, strict=True))
        return self.foreach_env_runner(
            lambda runner: by_runner[runner.worker_index](runner),
            local_env_runner=False,
            remote_worker_ids=runners,
        )

    def foreach_env_runner_async_fetch_ready(self, func: Any, **options: Any) -> Any:
        results = super().foreach_env_runner_async_fetch_ready(partial(_catching, func), **options)
        return _checked(results)

    def sync_weights(self, *args: Any, from_worker_or_learner_group: Any, **kwargs: Any) -> None:
        """RLlib's own does not wait, so a second call soon after a first can be lost."""
        source = from_worker_or_learner_group
        weights = (
            source.get_weights() if hasattr(source, "get_weights") else source.module.get_state()
        )
        self.foreach_env_runner(
            lambda runner: runner.module.set_state(weights), remote_worker_ids=self.idle
        )

    def sync_env_runner_states(self, **kwargs: Any) -> None:
        """A runner has no connectors, and each request carries all else that it needs."""

    def stop(self) -> None:
        if self.local_env_runner:
            self.local_env_runner.stop()
        try:
            if (idle := self.idle) and not stop_requested.is_set():
                options = {"remote_worker_ids": idle, "timeout_seconds": CLOSING}
                super().foreach_env_runner("stop", local_env_runner=False, **options)
        finally:
            self.kill_remote_runners()


def _catching(function: Callable, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except Exception:
        return Failure(traceback.format_exc())


def _checked(results: list[Any]) -> list[Any]:
    for result in results:
        if isinstance(result, Failure):
            raise RuntimeError(f"The environment failed on a remote runner:\n{result.traceback}")
    return results
