"""`runner.env`: one object through which a user reaches all of a runner's copies."""

from collections.abc import Callable
from functools import reduce
from typing import Any

Path = tuple[str, ...]
Change = Callable[[Any], Any]
# These ask one copy, and change none.
QUERIES = {"reset", "step", "close", "render", "state", "observation_space", "action_space"}
QUERIES |= {"get_observation_space", "get_action_space"}


class LiveEnvs:
    """Reading gives the first copy's attribute. Setting one, or calling a method, reaches all."""

    def __init__(
        self, copies: Callable[[], list[Any]], apply: Callable[[Change], Any], path: Path = ()
    ) -> None:
        vars(self).update(_copies=copies, _apply=apply, _path=path)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_path" not in vars(self):
            raise AttributeError(name)
        path, first = (*self._path, name), self._copies()[0]
        if path in (("envs",), ("unwrapped", "envs")) and not hasattr(first, "envs"):
            return self._copies()  # as in RLlib's vector env
        if path == ("unwrapped",) and not hasattr(first, name):
            return self
        value = reduce(getattr, path, first)
        is_part = callable(value) or hasattr(value, "step")
        return (
            LiveEnvs(self._copies, self._apply, path) if is_part and name not in QUERIES else value
        )

    def __setattr__(self, name: str, value: Any) -> None:
        path = self._path
        self._apply(lambda env: setattr(reduce(getattr, path, env), name, value))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        path = self._path
        return self._apply(lambda env: reduce(getattr, path, env)(*args, **kwargs))
