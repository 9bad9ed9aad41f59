"""The vision half of a GGUF model: puts a picture into the prefix."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import llama_cpp
from llama_cpp import mtmd_cpp
from PIL import Image

from appliance.domain import MalformedOutput, SetupError
from appliance.runtime.llama.branches import BATCH, PREFIX

MARKER = mtmd_cpp.mtmd_default_marker().decode()
DEFAULT_SIDE = 896
MIN_SIDE = 32  # projectors reject slivers
OVERVIEW = "<global-img>"  # opens the whole picture after its tiles, in the SmolVLM family


class Projector:
    def __init__(
        self,
        path: Path,
        model: llama_cpp.llama_model_p,
        spell: Callable[[int], str],
        side: int,
        threads: int,
        gpu: bool,
    ) -> None:
        options = mtmd_cpp.mtmd_context_params_default()
        options.use_gpu, options.n_threads = gpu, threads
        options.print_timings = options.warmup = False
        handle = mtmd_cpp.mtmd_init_from_file(bytes(path), model, options)
        if handle is None:
            raise SetupError(f"llama.cpp cannot load {path} as this model's projector.")
        self._handle, self._spell, self._side = handle, spell, side or DEFAULT_SIDE

    def close(self) -> None:
        mtmd_cpp.mtmd_free(self._handle)

    def read(self, context: llama_cpp.llama_context_p, text: str, image: Image.Image) -> int:
        """Evaluate template text with the image at its marker. Returns the next position."""
        position, sequence = llama_cpp.llama_pos(0), llama_cpp.llama_seq_id(PREFIX)
        with ExitStack() as stack:
            chunks = self._chunks(stack, text, [self._bitmap(stack, image)])
            # Text, tile, text, overview, text: llama.cpp shows a picture that fits one tile twice.
            # The source model's processor shows it once, which also takes half the time.
            if len(chunks) == 5 and (opening := self._text_of(chunks[2])).endswith(OVERVIEW):
                before = text.partition(MARKER)[0].rstrip(" ") + opening.lstrip()
                chunks = self._chunks(stack, before, []) + chunks[3:]
            for chunk in chunks:
                start, end = llama_cpp.llama_pos(position.value), ctypes.pointer(position)
                if mtmd_cpp.mtmd_helper_eval_chunk_single(
                    self._handle, context, chunk, start, sequence, BATCH, False, end
                ):
                    raise MalformedOutput("the language model could not read the image")
        return position.value

    def _bitmap(self, stack: ExitStack, image: Image.Image) -> Any:
        scale = self._side / max(image.size)
        width, height = (max(MIN_SIDE, round(side * scale)) for side in image.size)
        data = image.resize((width, height), Image.Resampling.LANCZOS).tobytes()
        pixels = (ctypes.c_uint8 * len(data)).from_buffer_copy(data)
        bitmap = mtmd_cpp.mtmd_bitmap_init(width, height, pixels)
        if bitmap is None:
            raise MemoryError
        stack.callback(mtmd_cpp.mtmd_bitmap_free, bitmap)
        return bitmap

    def _chunks(self, stack: ExitStack, text: str, bitmaps: list[Any]) -> list[Any]:
        chunks: Any = mtmd_cpp.mtmd_input_chunks_init()
        stack.callback(mtmd_cpp.mtmd_input_chunks_free, chunks)
        encoded = text.encode()
        prompt = ctypes.pointer(mtmd_cpp.mtmd_input_text(encoded, len(encoded), False, True))
        array = (mtmd_cpp.mtmd_bitmap_p_ctypes * len(bitmaps))(*bitmaps)
        if mtmd_cpp.mtmd_tokenize(self._handle, chunks, prompt, array, len(bitmaps)):
            raise MalformedOutput("the language model could not read the image")
        count = mtmd_cpp.mtmd_input_chunks_size(chunks)
        return [mtmd_cpp.mtmd_input_chunks_get(chunks, number) for number in range(count)]

    def _text_of(self, chunk: Any) -> str:
        count = ctypes.c_size_t()
        tokens: Any = mtmd_cpp.mtmd_input_chunk_get_tokens_text(chunk, ctypes.pointer(count))
        return "".join(self._spell(tokens[number]) for number in range(count.value))
