"""The live copies of an environment. Each has indices of its own, and checks make few of them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from functools import partial, wraps
from itertools import count
from numbers import Real
from os import PathLike
from typing import Any
from weakref import WeakValueDictionary

from rllib_ina.env.adapters.fixed import FixedRoles
from rllib_ina.env.adapters.parallel import as_parallel
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.process import EnvProcess
from rllib_ina.spec.sizes import Size

_live: WeakValueDictionary[tuple[int, int], Copy] = WeakValueDictionary()


class Copy:
    """`env` is the user's environment, and `parallel` is that as the team sees it."""

    def __init__(self, factory: EnvFactory, size: Size | None) -> None:
        self.factory, self.size, worker = factory, size, factory.worker_index
        self.indices = next((worker, index) for index in count() if (worker, index) not in _live)
        self._make()
        _live[self.indices] = self

    def remake(self) -> None:
        """After a crash."""
        with suppress(Exception):
            self.env.close()
        self._make()

    def close(self) -> None:
        if _live.get(self.indices) is self:
            del _live[self.indices]
            self.env.close()

    def discard(self) -> None:
        """Close a copy that has failed."""
        with suppress(Exception):
            self.close()

    def _make(self) -> None:
        factory, fixed = self.factory, self.factory.fixed_roles
        make = partial(replace(factory, fixed_roles=None).make, self.size, self.indices[1])
        self.env: Any = EnvProcess(make) if factory.isolated else make()
        self.parallel = as_parallel(self.env)
        if fixed:
            try:
                self.parallel = FixedRoles(self.parallel, fixed, factory.role_of)
            except Exception:
                self.env.close()
                raise


@dataclass
class _Shared:
    spare: Copy | None = None  # only one, since a simulator may not allow a second beside it
    results: list[tuple[Any, Any]] = field(default_factory=list)


_shared: ContextVar[_Shared | None] = ContextVar("shared", default=None)


@contextmanager
def sharing_copies() -> Iterator[None]:
    """Within this, a borrowed copy serves the next check too, and no check is made twice."""
    if _shared.get():
        yield
        return
    token = _shared.set(shared := _Shared())
    try:
        yield
    finally:
        _shared.reset(token)
        if shared.spare:
            shared.spare.close()


def new_copy(factory: EnvFactory, size: Size | None) -> Copy:
    if (shared := _shared.get()) and (spare := shared.spare):
        shared.spare = None
        if _same(_recipe(spare.factory, spare.size), _recipe(factory, size)):
            spare.factory = factory
            return spare
        spare.close()
    return Copy(factory, size)


def give_back(copy: Copy) -> None:
    if (shared := _shared.get()) and not shared.spare:
        shared.spare = copy
    else:
        copy.close()


@contextmanager
def borrowed(factory: EnvFactory, size: Size | None) -> Iterator[Copy]:
    copy = new_copy(factory, size)
    try:
        yield copy
    except BaseException:
        copy.discard()
        raise
    give_back(copy)


def once[**P, T](check: Callable[P, T]) -> Callable[P, T]:
    """Within `sharing_copies`, a check with the same arguments gives its earlier result."""

    @wraps(check)
    def remembering(*args: P.args, **kwargs: P.kwargs) -> T:
        with sharing_copies():
            results, key = (_shared.get() or _Shared()).results, (check, args, kwargs)
            for earlier, result in results:
                if _same(earlier, key):
                    return result
            results.append((key, result := check(*args, **kwargs)))
            return result

    return remembering


def _recipe(factory: EnvFactory, size: Size | None) -> tuple:
    fixed = factory.fixed_roles and (factory.fixed_roles, factory.roles)
    return factory.env, factory.entries(size), factory.isolated, factory.worker_index, fixed


def _same(one: Any, other: Any) -> bool:
    """`==`, but for values whose own may be ambiguous, such as arrays: those must be identical."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, EnvFactory):
        return all(
            _same(getattr(one, x.name), getattr(other, x.name)) for x in fields(one) if x.compare
        )
    if isinstance(one, Mapping):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other, strict=True))
    return isinstance(one, str | Real | PathLike | frozenset) and one == other
