"""Private parts of torch: tracing a whole update into one graph, oneDNN, and collectives."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import tree
from torch import Tensor
from torch.distributed._functional_collectives import all_reduce
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

LARGE_PRODUCT = 1 << 20  # multiplications; oneDNN's cost for a call is repaid above this
THIN = 16  # BLAS takes as long for fewer output columns as for this many


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    """Use only the cores that were asked for, and skip the denormals that Adam's moments reach."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        with unfilled_memory():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


@contextmanager
def unfilled_memory() -> Iterator[None]:
    """RLlib's seeding makes torch fill every new tensor with NaN, which is slow and uses memory."""
    before = torch._C._get_deterministic_fill_uninitialized_memory()
    torch._C._set_deterministic_fill_uninitialized_memory(False)
    try:
        yield
    finally:
        torch._C._set_deterministic_fill_uninitialized_memory(before)


def mean_over_processes(x: Tensor, processes: int) -> Tensor:
    """An all-reduce that can be traced."""
    total = all_reduce(x, "sum", list(range(processes)))
    return torch.ops._c10d_functional.wait_tensor(total + 0) / processes


def has_compiler() -> bool:
    """Whether Inductor will find the C++ compiler that it needs."""
    default = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    return shutil.which(os.environ.get("CXX", default)) is not None


def compile_update(
    update: Callable[..., Any], state: Any, inputs: Any, backend: str = "inductor"
) -> Callable[[Any], Any]:
    """Compile `update(state, inputs)`, which changes `state` in place, to a function of `inputs`.

    Tracing first turns autograd into plain operations. `torch.compile` then sees a flat graph, with
    nothing to guard but its tensors.
    """
    held, state_shape = pytree.tree_flatten(state)
    example = tree.flatten(inputs)  # at every call too, where torch's own is several times slower
    output_shapes = []

    def flat(*tensors: Tensor) -> list[Tensor]:
        state, given = tensors[: len(held)], tensors[len(held) :]
        outputs = update(state_shape.unflatten(state), tree.unflatten_as(inputs, given))
        output_shapes.append(pytree.tree_structure(outputs))
        return pytree.tree_leaves(outputs)

    options: dict[str, Any] = {"cpp_wrapper": True}
    rewrites: dict[Any, Callable[..., Tensor]] = {}
    if held[0].is_cuda:
        options = {"triton.cudagraphs": True}
        for tensor in held:
            torch._dynamo.mark_static_address(tensor)
    elif torch.backends.mkldnn.is_available():
        rewrites = {torch.ops.aten.bmm.default: _product, torch.ops.aten.baddbmm.default: _affine}
    graph = make_fx(flat, rewrites, tracing_mode="fake", _allow_non_fake_inputs=True)(
        *held, *example
    )
    run = torch.compile(
        graph.forward,
        fullgraph=True,
        dynamic=False,
        backend=backend,
        options=options if backend == "inductor" else None,
    )
    return lambda inputs: output_shapes[0].unflatten(run(*held, *tree.flatten(inputs)))


def compile_function(function: Callable[[Any], list[Tensor]], inputs: Any) -> Callable[[], Any]:
    """Compile `function(inputs)` for these very tensors, so that a call needs no guards."""
    held, shape = pytree.tree_flatten(inputs)
    rewrites = {torch.ops.aten.baddbmm.default: _small_affine}
    trace = make_fx(lambda *x: function(shape.unflatten(x)), rewrites, tracing_mode="fake")
    return partial(torch._inductor.compile(trace(*held), held, {"cpp_wrapper": True}), *held)


def _small_affine(bias: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """As a sum, a thin product joins the loops around it, and saves a call of BLAS."""
    if weight.shape[1] <= THIN:
        return (x.unsqueeze(3) * weight.unsqueeze(1)).sum(2) + bias
    return (x[0] @ weight[0] if len(x) == 1 else x @ weight) + bias


def _affine(bias: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """With the bias apart, the compiler fuses it into the activation that follows."""
    product = torch.bmm(x, weight) if len(x) > 1 else _product(x, weight)
    return product if product is NotImplemented else product + bias


def _product(x: Tensor, y: Tensor) -> Tensor:
    """Send a shared network's large products to oneDNN: on AMD it has twice MKL's speed."""
    copies, rows, inner = x.shape
    columns = y.shape[-1]
    if copies > 1 or min(rows, inner) <= THIN or columns == 1:
        return NotImplemented
    if rows * inner * max(columns, 2 * THIN) < LARGE_PRODUCT * (1 if columns <= THIN else 2):
        return NotImplemented
    if x.stride(2) != 1 and columns <= rows:  # a weight's gradient: transpose the smaller side
        return torch.ops.ina.product(y[0].T, x[0].T).T[None]
    return torch.ops.ina.product(x[0], y[0])[None]


def _onednn(x: Tensor, y: Tensor) -> Tensor:
    weight = (y if y.T.is_contiguous() else y.contiguous()).T  # gaps between rows are very slow
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, None, "none", [], "")


# Inductor lowers oneDNN's own operator only for constant weights, so it goes by another name.
_library = torch.library.Library("ina", "DEF")
_library.define("product(Tensor x, Tensor y) -> Tensor")
_library.impl("product", _onednn, "CPU")
_library.impl("product", lambda x, y: x.new_empty(len(x), y.shape[1]), "Meta")
