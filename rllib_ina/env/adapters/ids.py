"""From an environment's id to a function that makes it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, NamedTuple

import gymnasium
import pettingzoo
from pettingzoo.env_registry.exceptions import FailedToImport, PettingZooRegistryError

from rllib_ina.errors import InputError, nearest

Maker = Callable[..., Any]


class MissingExtra(InputError):
    """The id belongs to a package that is not installed."""


class Package(NamedTuple):
    module: str  # importing it registers its ids
    extra: str = ""
    adapter: str = ""  # a function from an id to its maker


PACKAGES = {  # by how their ids begin
    "ina/": Package("ina_envs"),
    "mpe/": Package("mpe2", "mpe"),
    "Foraging-": Package("lbforaging", "foraging", "rllib_ina.env.adapters.grids:foraging"),
    "rware-": Package("rware", "rware", "rllib_ina.env.adapters.grids:warehouse"),
    "vmas/": Package("vmas", "vmas", "rllib_ina.env.adapters.vmas:scenario"),
    "jaxmarl/": Package("jaxmarl", "smax", "rllib_ina.env.adapters.smax:battle"),
}


def find_maker(name: str) -> Maker:
    """Look in PettingZoo's registry, then Gymnasium's. With no version, the newest is meant."""
    package = next((p for start, p in PACKAGES.items() if name.startswith(start)), None)
    if package:
        if find_spec(package.module) is None:
            raise MissingExtra(
                f"{name} needs the package {package.module}. "
                f"In rllib-ina's folder, run: pip install '.[{package.extra}]'"
            )
        adapt = package.adapter and resolve_name(package.adapter)  # first: it quietens the import
        import_module(package.module)
        if adapt:
            return adapt(name)
    for kind in ("parallel", "aec"):
        with suppress(PettingZooRegistryError):
            return partial(_make_pettingzoo, kind, pettingzoo.spec(kind, name).id)  # type: ignore[arg-type]
    # Gymnasium's checker expects a single agent.
    return partial(gymnasium.make, gymnasium_spec(name).id, disable_env_checker=True)


def gymnasium_spec(name: str) -> gymnasium.envs.registration.EnvSpec:
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    if versions := [s for s in gymnasium.registry.values() if s.id == f"{name}-v{s.version}"]:
        return max(versions, key=lambda spec: spec.version or 0)
    import_module("ina_envs")  # for the hint
    hint = nearest(name, [*pettingzoo.parallel_registry, *gymnasium.registry])
    raise InputError(
        f"Unknown environment {name!r}.{hint} "
        'Use a PettingZoo or Gymnasium id, "module:callable" or a name from tune.register_env.'
    )


def _make_pettingzoo(kind: Any, name: str, /, **entries: Any) -> Any:
    try:
        return pettingzoo.make(kind, name, **entries)
    except FailedToImport as error:
        raise MissingExtra(str(error)) from error
