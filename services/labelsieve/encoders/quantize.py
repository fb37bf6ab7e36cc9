"""Rewrites the linear layers of an ONNX graph in 8-bit integers.

Each token gets a scale of its own, so an embedding never depends on its batch-mates. A few
channels of a transformer are far larger than the rest and would use up the 8 bits. Two changes
that leave x W as it is tame them: after a LayerNorm, x and W trade size channel by channel
(SmoothQuant, Xiao and others, 2023); and both are rotated by a Hadamard matrix, (x H)(H' W).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import scipy.linalg
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_BLOCK = 32
"""Channels that are mixed together. More are no more exact, and cost more."""
_HADAMARD = (scipy.linalg.hadamard(_BLOCK) / np.sqrt(_BLOCK)).astype(np.float32)
_RUNTIME_OPS = "com.microsoft"


def smoothing(spread: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """What to divide each input by, and multiply its weights by, to make the two alike in size.

    `spread` is each input's standard deviation. A floor guards against one seen too small.
    """
    sizes = (spread, np.sqrt(np.square(weights).mean(axis=1)))
    inputs, rows = (size + 0.1 * size.mean() + 1e-12 for size in sizes)
    return np.sqrt(inputs / rows)


def quantize_weights(
    weights: NDArray[np.float32], *, narrow: bool
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Weights [inputs, outputs], rotated, as integers and one scale an output.

    If `narrow`, two neighbours together also stay within 128, for processors without VNNI: those
    add each two products of a byte and a weight in 16 bits.
    """
    rotated = (_HADAMARD @ weights.reshape(-1, _BLOCK, weights.shape[1])).reshape(weights.shape)
    peaks = np.abs(rotated).max(axis=0)
    if narrow:
        peaks = np.maximum(peaks, np.abs(rotated[::2] + rotated[1::2]).max(axis=0))
    scales = np.maximum(peaks, 1e-20) / 127
    return np.rint(rotated / scales).astype(np.int8), scales


def quantize(
    model: onnx.ModelProto, spreads: Mapping[str, NDArray[np.float32]], *, narrow: bool
) -> None:
    """Replace, in place, each product of activations and constant weights.

    `spreads` has the standard deviation of each channel of the activations to smooth, by name.
    The layers before the first LayerNorm and after the last are cheap and sensitive, and stay.
    """
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    norms = [n for n, node in enumerate(graph.node) if node.op_type == "LayerNormalization"] or [0]
    nodes = []
    for position, node in enumerate(graph.node):
        inner = node.op_type == "MatMul" and norms[0] < position < norms[-1]
        weights = constants.get(node.input[1]) if inner else None
        if weights is None or len(weights.dims) != 2 or weights.dims[0] % _BLOCK:
            nodes.append(node)
        else:
            nodes += _linear(
                graph, node, numpy_helper.to_array(weights), spreads.get(node.input[0]), narrow
            )
    used = {name for node in nodes for name in node.input}
    for position in reversed(range(len(graph.initializer))):
        if graph.initializer[position].name not in used:
            del graph.initializer[position]
    graph.ClearField("node")
    graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid(_RUNTIME_OPS, 1))


def _linear(
    graph: onnx.GraphProto,
    product: onnx.NodeProto,
    weights: NDArray[np.float32],
    spread: NDArray[np.float32] | None,
    narrow: bool,
) -> list[onnx.NodeProto]:
    nodes: list[onnx.NodeProto] = []

    def op(kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        output = f"{product.output[0]}/{len(nodes)}"
        names = [x if isinstance(x, str) else f"{output}/{n}" for n, x in enumerate(inputs)]
        graph.initializer.extend(
            numpy_helper.from_array(x, name)
            for x, name in zip(inputs, names, strict=True)
            if not isinstance(x, str)
        )
        nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    x, last = product.input[0], np.array([-1])
    if spread is not None:
        factors = smoothing(spread, weights)
        x, weights = op("Mul", x, 1 / factors), weights * factors[:, None]
    integers, scales = quantize_weights(weights, narrow=narrow)
    step, zero = np.array(1 / 127, np.float32), np.array(128, np.uint8)
    rotated = op("MatMul", op("Reshape", x, np.array([-1, _BLOCK])), _HADAMARD)
    rotated = op("Reshape", rotated, op("Shape", x))
    peak = op("Max", op("ReduceMax", op("Abs", rotated), last), np.array(1e-20, np.float32))
    tokens = op("QuantizeLinear", op("Div", rotated, peak), step, zero)
    sums = op("MatMulIntegerToFloat", tokens, integers, step, scales, zero, domain=_RUNTIME_OPS)
    return [*nodes, helper.make_node("Mul", [sums, peak], product.output)]
