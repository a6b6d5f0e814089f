"""Gymnasium spaces as JSON, so that a saved team opens without pickle."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces


def space_to_json(space: Space) -> dict[str, Any]:
    match space:
        case spaces.Box():
            bounds = {"low": _bound(space.low), "high": _bound(space.high)}
            return {"type": "Box", **bounds, "shape": space.shape, "dtype": str(space.dtype)}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", **counts}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": space.shape}
        case spaces.Dict():
            return {"type": "Dict", "items": [[k, space_to_json(s)] for k, s in space.items()]}
        case spaces.Tuple():
            return {"type": "Tuple", "items": [space_to_json(s) for s in space]}
    raise TypeError(f"{space} cannot be saved")


def space_from_json(data: dict[str, Any]) -> Space:
    match data["type"]:
        case "Box":
            low, high = (
                np.broadcast_to(np.array(data[side], float), data["shape"]).astype(data["dtype"])
                for side in ("low", "high")
            )
            return spaces.Box(low, high, dtype=data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Dict":
            return spaces.Dict([(k, space_from_json(s)) for k, s in data["items"]])
    return spaces.Tuple([space_from_json(s) for s in data["items"]])


def _bound(values: np.ndarray) -> Any:
    """Bounds as text, since JSON has no infinity; one value where all are the same."""
    distinct = np.unique(values)
    return (distinct[0] if len(distinct) == 1 else values).astype(float).astype(str).tolist()
