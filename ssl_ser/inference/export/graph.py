"""Joining the traced parts into one graph over a batch, and writing it."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
from onnx import TensorProto, compose, helper

INPUT = "waveform"
_MOST_INLINE_BYTES = 1.9e9  # a protocol buffer holds 2 GiB


def over_batch(preparation: onnx.ModelProto, model: onnx.ModelProto, names: Sequence[str]) -> None:
    """Turn `model` into a loop over the rows of a batch, each prepared first, with outputs of these `names`.

    A row's result then never depends on its batch, even where trimming leaves the rows at different lengths.
    """
    before = compose.add_prefix_graph(preparation.graph, "preparation/")
    graph = compose.add_prefix_graph(model.graph, "clip/", inplace=True)  # so that a head may have any name
    link = helper.make_node("Identity", [before.output[0].name], [graph.input[0].name])
    row = helper.make_tensor_value_info(before.input[0].name, TensorProto.FLOAT, ["samples"])
    nodes = [*before.node, link, *graph.node]
    for node in nodes:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported
    shapes = [[size.dim_value for size in own.type.tensor_type.shape.dim] for own in graph.output]
    body = helper.make_graph(nodes, "clip", [row], graph.output, value_info=graph.value_info)
    for own in (*body.value_info, *body.output, *graph.initializer):
        del own.metadata_props[:]
    for name in ("node", "input", "output", "value_info", "metadata_props"):
        graph.ClearField(name)
    graph.initializer.extend(before.initializer)
    graph.node.append(helper.make_node("Scan", [INPUT], names, body=body, num_scan_inputs=1))
    graph.input.append(helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", "samples"]))
    for name, shape in zip(names, shapes, strict=True):
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape]))


def write_graph(model: onnx.ModelProto, path: Path, metadata: Mapping[str, str]) -> None:
    """Weights that do not fit into the file go beside it, with `.data` added to its name."""
    helper.set_model_props(model, dict(metadata))
    large = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > _MOST_INLINE_BYTES
    onnx.save_model(model, path, save_as_external_data=large, location=f"{path.name}.data")
    if large:  # it is written for the owner alone
        shutil.copymode(path, f"{path}.data")
