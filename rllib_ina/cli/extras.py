"""Optional dependencies."""

from importlib.util import find_spec

from rllib_ina.errors import InputError


def needs(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"This needs {' and '.join(missing)}. "
            f"In rllib-ina's folder, run: pip install '.[{extra}]'"
        )
