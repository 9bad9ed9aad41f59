"""Runs the main encoder on several images a call, to keep a GPU busy."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from appliance.config.settings import Settings
from appliance.domain import Vector
from appliance.runtime.onnx import Graph

BATCH = 8  # images


class BatchedGraph(Graph):
    """A trimmed fp32 encoder that takes together the images of all the threads that wait for it.

    A batch is always filled up to the same size, because a GPU chooses its order of summing by the
    size. Otherwise an image's rounding would depend on how many others were waiting.
    """

    def __init__(self, path: Path, settings: Settings, threads: int) -> None:
        from appliance.runtime.install.trim import widened  # slow to import

        super().__init__(widened(path, BATCH), settings, threads)
        self._waiting = deque[tuple[Vector, Future[dict[str, Vector]]]]()
        self._runner = ThreadPoolExecutor(1)

    def _infer(self, outputs: Sequence[str], inputs: dict[str, NDArray[Any]]) -> list[Vector]:
        answer = Future[dict[str, Vector]]()
        self._waiting.append((inputs["pixel_values"], answer))
        self._runner.submit(self._run_batch)
        return [answer.result()[name] for name in outputs]

    def _run_batch(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), BATCH))]
        if not taken:  # an earlier batch had room for this call's image
            return
        try:
            images = np.stack([taken[row % len(taken)][0] for row in range(BATCH)])
            results = self._session.run(self.outputs, {"pixel_values": images})
        except Exception as error:  # each waiting thread raises it
            for _, answer in taken:
                answer.set_exception(error)
            return
        for row, (_, answer) in enumerate(taken):
            answer.set_result(
                {name: each[row] for name, each in zip(self.outputs, results, strict=True)}
            )
