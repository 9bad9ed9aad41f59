"""ONNX Runtime: one graph, one input at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import appliance
from appliance.config.settings import Settings
from appliance.domain import MalformedOutput, SetupError, Vector
from appliance.runtime.devices import hide_other_cards, vision_obstacle

CUDA = "CUDAExecutionProvider"
CPU = "CPUExecutionProvider"


class Graph:
    """One loaded ONNX graph. Several threads may run it at once."""

    def __init__(self, model: Path | bytes, settings: Settings, threads: int = 0) -> None:
        if appliance.ORT_MAY_REPORT:
            raise SetupError(
                "onnxruntime was imported with its telemetry on. Import `appliance` first, "
                "or set ORT_DISABLE_TELEMETRY=1."
            )
        onnxruntime.set_default_logger_severity(4)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or settings.threads
        # Idle threads would otherwise spin while llama.cpp needs the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers: list[Any] = [CPU]
        if not (obstacle := vision_obstacle(settings)):
            hide_other_cards(settings)
            # TF32 would move scores away from those that a CPU commissioning measured.
            providers.insert(0, (CUDA, {"use_tf32": "0"}))
        self._session = onnxruntime.InferenceSession(model, options, providers=providers)
        self._session.disable_fallback()
        # CUDA is listed as available even without a GPU; only the session tells the truth.
        self.device = "cuda" if CUDA in self._session.get_providers() else "cpu"
        if settings.device == "cuda" and self.device != "cuda":
            why = obstacle or "CUDA did not start. Run `appliance doctor --gpu`."
            raise SetupError(f"A GPU was asked for, but ONNX Runtime got only the CPU. {why}")
        self.inputs = [item.name for item in self._session.get_inputs()]
        self.outputs = [item.name for item in self._session.get_outputs()]

    def run(self, outputs: Sequence[str], **inputs: NDArray[Any]) -> list[Vector]:
        """Inputs and outputs come without their batch axis."""
        results = self._infer(outputs, inputs)
        if not all(np.isfinite(result).all() for result in results):
            raise MalformedOutput("an ONNX model returned values that are not numbers")
        return results

    def _infer(self, outputs: Sequence[str], inputs: dict[str, NDArray[Any]]) -> list[Vector]:
        feed = {name: inputs[name][None] for name in self.inputs}
        return [result[0] for result in self._session.run(list(outputs), feed)]
