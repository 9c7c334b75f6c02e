"""The transformer's matrix products in 8-bit integers, with standard ONNX operators and no calibration data.

Convolutions, attention scores and everything after the encoder stay in floats. The method is that of
`encoders/fast/integers.py`.
"""

import math
import re
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from ssl_ser.encoders.fast.integers import integer_weight

_LAYER_WEIGHT = re.compile(r".*\.layers\.\d+\..*\.weight")
_ROTATED = 64  # channels mixed at a time


def quantise(graph: onnx.GraphProto) -> None:
    """In place, on a graph of one clip."""
    weights = {tensor.name: tensor for tensor in graph.initializer if _LAYER_WEIGHT.fullmatch(tensor.name)}
    builder = _Builder(graph)
    for node in graph.node:
        if node.op_type == "Gemm" and node.input[1] in weights:  # a linear layer: input @ weight.T + bias
            builder.linear(node, numpy_helper.to_array(weights[node.input[1]]))
        else:
            builder.nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(builder.nodes)
    used = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]


class _Builder:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph, self.nodes = graph, list[onnx.NodeProto]()
        self._inputs: dict[str, tuple[str, ...]] = {}

    def linear(self, node: onnx.NodeProto, weight: np.ndarray) -> None:
        x, _, *bias = node.input
        parts = integer_weight(torch.tensor(weight), math.gcd(weight.shape[1], _ROTATED))
        values, weight_scales, rotation = (own.numpy() for own in parts)
        if x not in self._inputs:  # queries, keys and values share theirs
            self._inputs[x] = self._integers(x, rotation, weight.shape[1])
        integers, scale, zero, frame_scales = self._inputs[x]
        product = self._add("MatMulInteger", integers, values.T, zero)
        # Runtimes fuse exactly this shape of product, cast and scales into one kernel.
        y = self._add("Mul", self._add("Cast", product, to=TensorProto.FLOAT), self._add("Mul", scale, weight_scales))
        y = self._add("Mul", y, frame_scales)
        if any(bias):
            self._add("Add", y, *bias)
        self.nodes[-1].output[0] = node.output[0]

    def _integers(self, x: str, rotation: np.ndarray, width: int) -> tuple[str, ...]:
        blocks = self._add("MatMul", self._add("Reshape", x, np.array([-1, len(rotation)], np.int64)), rotation)
        x = self._add("Reshape", blocks, np.array([-1, width], np.int64))
        largest = self._add("ReduceMax", self._add("Abs", x), np.array([1], np.int64))
        frame_scales = self._add("Max", largest, np.float32(1e-9))
        x = self._add("Div", x, frame_scales)
        outputs = [f"{x}/{name}" for name in ("integers", "scale", "zero")]
        self.nodes.append(helper.make_node("DynamicQuantizeLinear", [x], outputs))
        return *outputs, frame_scales

    def _add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names or constants. Returns the output's name."""
        output, names = f"int8/{len(self.nodes)}", []
        for index, own in enumerate(inputs):
            names.append(own if isinstance(own, str) else f"{output}/{index}")
            if not isinstance(own, str):
                self._graph.initializer.append(numpy_helper.from_array(np.asarray(own), names[-1]))
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output
