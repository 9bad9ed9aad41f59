"""A GGUF's tokens, and the frame that its chat template puts round a message."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import llama_cpp
import numpy as np
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from appliance.domain import SetupError
from appliance.runtime.grammar import PLAIN_PIECE

SPECIAL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
SLOT = "@@message@@"


class LlamaVocabulary:
    def __init__(self, model: llama_cpp.llama_model_p) -> None:
        self._vocab: Any = llama_cpp.llama_model_get_vocab(model)
        tokens = range(llama_cpp.llama_vocab_n_tokens(self._vocab))
        spelt = [self.spell(token) for token in tokens]
        # Some vocabularies mark runs of white space as special. They control nothing.
        self.control = frozenset(
            token
            for token in tokens
            if llama_cpp.llama_vocab_get_attr(self._vocab, token) & SPECIAL
            and not spelt[token].isspace()
        )
        self.pieces: Sequence[str] = [
            "" if token in self.control else spelt[token] for token in tokens
        ]
        self.prose = np.array([PLAIN_PIECE.fullmatch(piece) is not None for piece in self.pieces])
        self.endings = np.array(
            [
                llama_cpp.llama_vocab_is_eog(self._vocab, token) or spelt[token].strip(".") == "\n"
                for token in tokens
            ]
        )
        self.bos = self._spell_if_any(llama_cpp.llama_vocab_bos(self._vocab))
        self.eos = self._spell_if_any(llama_cpp.llama_vocab_eos(self._vocab))
        self.wants_bos = llama_cpp.llama_vocab_get_add_bos(self._vocab)
        self._short = lru_cache(maxsize=4096)(self._plain)

    def encode(self, text: str) -> list[int]:
        """Tokens of untrusted text: never a control token, whatever it spells."""
        return list(self._short(text)) if len(text) < 40 else self._plain(text)

    def _plain(self, text: str) -> list[int]:
        # llama.cpp matches a vocabulary's added tokens even when told not to parse specials.
        tokens = []
        for token in self.tokenize(text, special=False):
            if token in self.control:
                spelt = (
                    t for char in self.spell(token) for t in self.tokenize(char, special=False)
                )
                tokens += [t for t in spelt if t not in self.control]
            else:
                tokens.append(token)
        return tokens

    def tokenize(self, text: str, *, special: bool) -> list[int]:
        data = text.encode(errors="replace")
        buffer = (llama_cpp.llama_token * (len(data) + 8))()
        count = llama_cpp.llama_tokenize(
            self._vocab, data, len(data), buffer, len(buffer), False, special
        )
        return list(buffer[:count])

    def spell(self, token: int) -> str:
        buffer = ctypes.create_string_buffer(256)
        length = llama_cpp.llama_token_to_piece(self._vocab, token, buffer, len(buffer), 0, True)
        return buffer.raw[: max(length, 0)].decode(errors="replace")

    def _spell_if_any(self, token: int) -> str:
        return self.spell(token) if token >= 0 else ""


@dataclass(frozen=True)
class Frame:
    before: str
    after: str


def chat_frame(
    model: llama_cpp.llama_model_p, vocabulary: LlamaVocabulary, marker: str, sees: bool
) -> Frame:
    """What the GGUF's own template writes before and after one user message."""
    template = llama_cpp.llama_model_chat_template(model, None)
    if not template:
        raise SetupError("The GGUF holds no chat template. Use an instruction-tuned model.")
    # Templates of vision models take a list of parts; the others take a string.
    content: Any = [{"type": "text", "text": marker + SLOT}] if sees else SLOT
    formatter = Jinja2ChatFormatter(template.decode(), vocabulary.eos, vocabulary.bos)
    text = formatter(messages=[{"role": "user", "content": content}], enable_thinking=False).prompt
    before, found, after = text.partition(SLOT)
    if not found:
        raise SetupError("The GGUF's chat template leaves out the user's message.")
    if vocabulary.wants_bos and not before.startswith(vocabulary.bos):
        before = vocabulary.bos + before
    return Frame(before, after)
