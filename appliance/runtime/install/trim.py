"""Cuts an exported DINOv2 after the last wanted block, and rebuilds its blocks with fused operators."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.utils import Extractor

from appliance.domain import SetupError

Array = NDArray[np.float32]
FUSED = "com.microsoft"
HEAD_WIDTH = 64  # in every size of DINOv2
EPSILON = 1e-6
# Seven bits: 2 * 255 * 63 fits in the 16 bits that AVX2 adds in, so no processor saturates.
LEVELS = 63
LEAST_PEAK = 0.2  # GELU never goes under -0.17


def trim(source: Path, target: Path, outputs: Sequence[str], int8: bool) -> None:
    """The target takes `pixel_values` as the source does. Its outputs are `layer_N`, a block's
    tokens, and `hidden_N`, the units inside that block's MLP."""
    blocks = _Blocks(onnx.load(source), int8)
    tokens = blocks.graph.output[0].name
    width = len(blocks.stored("0.norm1.weight"))
    for number in range(1, max(int(name.partition("_")[2]) for name in outputs) + 1):
        tokens = blocks.block(tokens, number - 1, width)
        blocks.graph.node[-1].output[0] = tokens = f"layer_{number}"
    del blocks.graph.output[:], blocks.graph.value_info[:]
    blocks.graph.output.extend(
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, None, None))
        for name in outputs
    )
    blocks.model.opset_import.append(helper.make_opsetid(FUSED, 1))
    onnx.save(blocks.model, target)


def widened(path: Path, images: int) -> bytes:
    """A trimmed fp32 graph, changed to take this many images a call.

    It is changed in memory, since commissionings are bound to the hash of its file.
    """
    model = onnx.load(path)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = images
    for tensor in model.graph.initializer:
        if tensor.name.endswith("cls_token"):  # each image's tokens begin with a copy of it
            copies = numpy_helper.to_array(tensor).repeat(images, axis=0)
            tensor.CopyFrom(numpy_helper.from_array(copies, tensor.name))
    return bytes(model.SerializeToString())


class _Blocks:
    def __init__(self, source: onnx.ModelProto, int8: bool) -> None:
        self.int8 = int8
        self.tensors = {tensor.name: tensor for tensor in source.graph.initializer}
        self.nodes = {node.name: node for node in source.graph.node}
        first = self.nodes.get("/model/encoder/layer.0/norm1/LayerNormalization")
        if first is None or "/model/encoder/layer.0/mlp/fc1/MatMul" not in self.nodes:
            raise SetupError("Only a DINOv2 graph from the appliance's own export can be trimmed.")
        embedded = first.input[0]
        source.graph.value_info.append(
            helper.make_tensor_value_info(embedded, onnx.TensorProto.FLOAT, None)
        )
        self.model = Extractor(source).extract_model(["pixel_values"], [embedded])
        self.graph = self.model.graph

    def stored(self, name: str) -> Array:
        return numpy_helper.to_array(self.tensors[f"model.encoder.layer.{name}"])

    def dense(self, name: str) -> Array:
        """The weights, with the bias as one more row. The export leaves weights unnamed."""
        node = self.nodes[f"/model/encoder/layer.{name}/MatMul"]
        weights = numpy_helper.to_array(self.tensors[node.input[1]])
        return np.vstack([weights, self.stored(f"{name.replace('/', '.')}.bias")])

    def add(self, kind: str, *inputs: str | NDArray[Any], domain: str = "", **more: Any) -> str:
        name = f"fast_{len(self.graph.node)}"
        names = []
        for number, value in enumerate(inputs):
            if not isinstance(value, str):
                self.graph.initializer.append(numpy_helper.from_array(value, f"{name}_{number}"))
            names.append(value if isinstance(value, str) else f"{name}_{number}")
        self.graph.node.append(helper.make_node(kind, names, [name], name, domain=domain, **more))
        return name

    def linear(self, x: str, dense: Array, by_token: bool = False) -> str:
        weights = dense[:-1]
        bias = dense[-1]
        if not self.int8:
            return self.add("Add", self.add("MatMul", x, weights), bias)
        scale = np.abs(weights).max(axis=0) / np.float32(LEVELS) + np.float32(1e-30)
        whole = np.rint(weights / scale).astype(np.int8)
        if not by_token:
            return self.add("DynamicQuantizeMatMul", x, whole, scale, "", bias, domain=FUSED)
        # A few tokens are far larger than the rest, and would take all of the eight bits.
        peak = self.add("ReduceMax", x, np.array([-1], np.int64))
        peak = self.add("Max", peak, np.array([LEAST_PEAK], np.float32))
        x = self.add("DynamicQuantizeMatMul", self.add("Div", x, peak), whole, scale, domain=FUSED)
        return self.add("Add", self.add("Mul", x, peak), bias)

    def normed_linear(self, x: str, norm: str, dense: Array) -> str:
        """Half of the norm's gain moves into the weights, so that both round well."""
        gain = self.stored(f"{norm}.weight")
        shift = self.stored(f"{norm}.bias")
        kept = np.sqrt(np.abs(gain)) + np.float32(1e-6)
        # Not a matrix product, whose order of summing would depend on the processor.
        bias = dense[-1] + (shift[:, None] * dense[:-1]).sum(axis=0)
        x = self.add("LayerNormalization", x, kept, epsilon=EPSILON)
        return self.linear(x, np.vstack([dense[:-1] * (gain / kept)[:, None], bias]))

    def block(self, x: str, n: int, width: int) -> str:
        parts = ("query", "key", "value")
        joined = np.hstack([self.dense(f"{n}/attention/attention/{part}") for part in parts])
        y = self.normed_linear(x, f"{n}.norm1", joined)
        split = [f"{part}_{n}" for part in parts]
        self.graph.node.append(helper.make_node("Split", [y], split, axis=2, num_outputs=3))
        y = self.add("MultiHeadAttention", *split, domain=FUSED, num_heads=width // HEAD_WIDTH)
        out = self.dense(f"{n}/attention/output/dense") * self.stored(f"{n}.layer_scale1.lambda1")
        x = self.add("Add", x, self.linear(y, out))
        y = self.normed_linear(x, f"{n}.norm2", self.dense(f"{n}/mlp/fc1"))
        out = self.dense(f"{n}/mlp/fc2") * self.stored(f"{n}.layer_scale2.lambda1")
        self.graph.node.append(helper.make_node("Gelu", [y], [f"hidden_{n + 1}"], domain=FUSED))
        return self.add("Add", x, self.linear(f"hidden_{n + 1}", out, by_token=True))
