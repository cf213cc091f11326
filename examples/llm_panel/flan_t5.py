"""The first output token of FLAN-T5, in NumPy: a model that no server stands in front of.

Follows Raffel et al., "Exploring the Limits of Transfer Learning" (2020), with the gated
feed-forward layer of T5 1.1.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from scipy.special import softmax
from tokenizers import Tokenizer

Matrix = NDArray[np.float32]


class FlanT5:
    def __init__(self, checkpoint: Path) -> None:
        self._config = json.loads((checkpoint / "config.json").read_text("utf-8"))
        self._weights = load_file(checkpoint / "model.safetensors")
        self._tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json")).compile()

    def chances(self, prompt: str, options: Sequence[str]) -> dict[str, float]:
        """Each option's chance of starting the reply. Their first tokens must differ."""
        reply = self._decode_first(self._encode(self._tokenizer.encode(prompt).ids))
        first_tokens = [self._tokenizer.encode(option).ids[0] for option in options]
        logits = self._weights["lm_head.weight"][first_tokens] @ reply
        return dict(zip(options, softmax(logits).tolist(), strict=True))

    def _encode(self, tokens: list[int]) -> Matrix:
        state = self._weights["shared.weight"][tokens]
        bias = self._position_bias(len(tokens))
        for block in range(self._config["num_layers"]):
            layer = f"encoder.block.{block}.layer"
            normed = self._norm(state, f"{layer}.0.layer_norm")
            state = state + self._attend(normed, normed, f"{layer}.0.SelfAttention", bias)
            state = state + self._feed_forward(state, f"{layer}.1")
        return self._norm(state, "encoder.final_layer_norm")

    def _decode_first(self, prompt: Matrix) -> Matrix:
        state = self._weights["shared.weight"][[self._config["decoder_start_token_id"]]]
        for block in range(self._config["num_decoder_layers"]):
            layer = f"decoder.block.{block}.layer"
            normed = self._norm(state, f"{layer}.0.layer_norm")
            state = state + self._attend(normed, normed, f"{layer}.0.SelfAttention")
            normed = self._norm(state, f"{layer}.1.layer_norm")
            state = state + self._attend(normed, prompt, f"{layer}.1.EncDecAttention")
            state = state + self._feed_forward(state, f"{layer}.2")
        return self._norm(state, "decoder.final_layer_norm")[0]

    def _attend(self, state: Matrix, seen: Matrix, name: str, bias: Matrix | float = 0.0) -> Matrix:
        def by_head(rows: Matrix, part: str) -> Matrix:
            projected = self._linear(rows, f"{name}.{part}")
            return projected.reshape(len(rows), self._config["num_heads"], -1).transpose(1, 0, 2)

        scores = by_head(state, "q") @ by_head(seen, "k").transpose(0, 2, 1) + bias
        mixed = softmax(scores, axis=-1) @ by_head(seen, "v")
        return self._linear(mixed.transpose(1, 0, 2).reshape(len(state), -1), f"{name}.o")

    def _feed_forward(self, state: Matrix, layer: str) -> Matrix:
        normed = self._norm(state, f"{layer}.layer_norm")
        gate = self._linear(normed, f"{layer}.DenseReluDense.wi_0")
        gelu = 0.5 * gate * (1 + np.tanh(0.7978845608 * gate * (1 + 0.044715 * gate * gate)))
        hidden = gelu * self._linear(normed, f"{layer}.DenseReluDense.wi_1")
        return self._linear(hidden, f"{layer}.DenseReluDense.wo")

    def _position_bias(self, length: int) -> Matrix:
        """Near distances have a bucket each, far ones share buckets on a log scale."""
        per_side = self._config["relative_attention_num_buckets"] // 2
        near = per_side // 2
        offset = np.arange(length)[None, :] - np.arange(length)[:, None]
        distance = np.abs(offset)
        farthest = self._config["relative_attention_max_distance"]
        reach = np.log(np.maximum(distance, near) / near) / np.log(farthest / near)
        far_bucket = np.minimum(near + (reach * near).astype(int), per_side - 1)
        bucket = np.where(distance < near, distance, far_bucket) + per_side * (offset > 0)
        table = "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        return self._weights[table][bucket].transpose(2, 0, 1)

    def _norm(self, state: Matrix, name: str) -> Matrix:
        power = np.mean(state * state, axis=-1, keepdims=True) + self._config["layer_norm_epsilon"]
        return state / np.sqrt(power) * self._weights[f"{name}.weight"]

    def _linear(self, rows: Matrix, name: str) -> Matrix:
        return rows @ self._weights[f"{name}.weight"].T
