"""A models folder that needs no download, for the quick tests.

The product loads it as it loads the real one: through receipts, and with ONNX Runtime.
"""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from appliance.config.settings import load_settings
from appliance.runtime.weights import Weights

SIDE, PATCH, WIDTH = 224, 14, 24


def install(folder):
    """Put a small encoder and a placeholder for the language model under their usual names."""
    weights = Weights(load_settings(home=folder, models=folder))
    name = weights.settings.main_encoder
    spec = weights.settings.spec(name)
    outputs = [f"layer_{n}" for n in spec.layers] + [f"hidden_{n}" for n in spec.hidden]
    facts = {"size": SIDE, "mean": spec.mean, "std": spec.std}
    graph = encoder(outputs).SerializeToString()
    files = {
        "image.onnx": graph,
        "image-cuda.onnx": graph,
        "model.json": json.dumps(facts).encode(),
    }
    # Only `support.scripted` can speak for the language model. Its files give it a hash.
    placeholder = {"model.gguf": b"none", "mmproj.gguf": b"none"}
    for model, contents in ((name, files), (weights.language_model(), placeholder)):
        (draft := folder / "draft").mkdir()
        for file, content in contents.items():
            (draft / file).write_bytes(content)
        weights.keep(model, draft, "drawn", "made for the tests")
    return folder


def encoder(outputs):
    """Each output is the strength of seeded random filters in each patch: colour, then texture."""
    random = np.random.RandomState(0)
    nodes, constants = [], [numpy_helper.from_array(np.array([0, WIDTH, -1]), "shape")]
    for number, name in enumerate(outputs):
        size = (1, 3, 5, 7)[number % 4]
        filters = random.normal(size=(WIDTH, 3, size, size)).astype(np.float32) / size
        if size > 1:
            filters -= filters.mean(axis=(2, 3), keepdims=True)
        constants.append(numpy_helper.from_array(filters, f"{name}.filters"))
        cell = [PATCH // 2] * 2
        steps = [
            (
                "Conv",
                ["pixel_values", f"{name}.filters"],
                {"strides": [2, 2], "pads": [size // 2] * 4},
            ),
            ("Abs", [f"{name}.Conv"], {}),
            ("AveragePool", [f"{name}.Abs"], {"kernel_shape": cell, "strides": cell}),
            ("Reshape", [f"{name}.AveragePool", "shape"], {}),
        ]
        nodes += [
            helper.make_node(op, given, [f"{name}.{op}"], **more) for op, given, more in steps
        ]
        nodes.append(helper.make_node("Transpose", [f"{name}.Reshape"], [name], perm=[0, 2, 1]))
    tokens = [1, (SIDE // PATCH) ** 2, WIDTH]
    graph = helper.make_graph(
        nodes,
        "small encoder",
        [helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, tokens) for name in outputs],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.checker.check_model(model)
    return model
