"""Gymnasium spaces as JSON, so that a saved team opens without pickle."""

import json
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rllib_ina.errors import InputError


def space_to_json(space: Space) -> dict[str, Any]:
    dtype = {"dtype": str(space.dtype)}
    match space:
        case spaces.Box():
            bounds = {"low": _bound_to_json(space.low), "high": _bound_to_json(space.high)}
            return {"type": "Box", **bounds, "shape": list(space.shape), **dtype}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start), **dtype}
        case spaces.MultiDiscrete():
            counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", **counts, **dtype}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.array(space.n).tolist()}
        case spaces.Dict():
            items = [[_key_to_json(key), space_to_json(part)] for key, part in space.items()]
            return {"type": "Dict", "items": items}
        case spaces.Tuple():
            return {"type": "Tuple", "items": [space_to_json(part) for part in space]}
    raise InputError(f"its space {space} cannot be saved")


def space_from_json(data: dict[str, Any]) -> Space:
    dtype = np.dtype(data.get("dtype", "int64")).type  # format 1 has it for a Box only
    match data["type"]:
        case "Box":
            shape = tuple(data["shape"])
            low, high = (_bound_from_json(data[side], shape, dtype) for side in ("low", "high"))
            return spaces.Box(low, high, shape, dtype)
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], dtype, start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Dict":
            return spaces.Dict([(_key_from_json(k), space_from_json(s)) for k, s in data["items"]])
    return spaces.Tuple([space_from_json(part) for part in data["items"]])


def check_round_trip(space: Space) -> None:
    """Refuse a space that would not come back from a saved team as it is."""
    if (loaded := space_from_json(json.loads(json.dumps(space_to_json(space))))) != space:
        raise InputError(f"its space {space} cannot be saved: it would load as {loaded}")


def _bound_to_json(values: np.ndarray) -> Any:
    """One value where all are the same. Floats become text, since JSON has no infinity."""
    if values.size and (values == values.flat[0]).all():
        values = np.array(values.flat[0])
    return (values.astype(float).astype(str) if values.dtype.kind == "f" else values).tolist()


def _bound_from_json(data: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    values = np.array(data, object)
    if not values.size:
        return np.zeros(shape, dtype)
    if isinstance(values.flat[0], str):
        values = values.astype(float).astype(object)
        if np.issubdtype(dtype, np.integer):  # format 1 rounded integers to floats, even upwards
            values = np.where(values > np.iinfo(dtype).max, np.array(np.iinfo(dtype).max), values)
    return np.broadcast_to(values, shape).astype(dtype)


def _key_to_json(key: Any) -> Any:
    if isinstance(key, tuple):
        return [_key_to_json(part) for part in key]
    key = key.item() if isinstance(key, np.generic) else key
    if not isinstance(key, str | int | float | None):
        raise InputError(f"its Dict has the key {key!r}. Use strings, numbers or tuples of them")
    return key


def _key_from_json(key: Any) -> Any:
    return tuple(map(_key_from_json, key)) if isinstance(key, list) else key
