"""Write a SmolLM2 checkpoint as the GGUF file that llama.cpp serves, without PyTorch."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray


def export(checkpoint: Path, target: Path) -> None:
    """Convert the folder `checkpoint`, with matrices in 8 bits. `target` appears only if whole."""
    config = json.loads((checkpoint / "config.json").read_text("utf-8"))
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    _add_shape(writer, config)
    _add_tokenizer(writer, checkpoint, config)
    _add_tensors(writer, checkpoint, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(target)


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_text("utf-8"))
    settings = json.loads((checkpoint / "tokenizer_config.json").read_text("utf-8"))
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def _add_tensors(writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated_heads = {
        "q_proj.weight": config["num_attention_heads"],
        "k_proj.weight": config["num_key_value_heads"],
    }
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for name, stored in safetensors.deserialize((checkpoint / "model.safetensors").read_bytes()):
        tensor = _from_bfloat16(stored["data"]).reshape(stored["shape"])
        if heads := rotated_heads.get(name.rpartition("self_attn.")[2]):
            tensor = _interleave_rotary_pairs(tensor, heads)
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 1:
            writer.add_tensor(gguf_name, tensor)
        else:
            writer.add_tensor(gguf_name, gguf.quantize(tensor, eight_bits), raw_dtype=eight_bits)


def _from_bfloat16(data: bytes) -> NDArray[np.float32]:
    # NumPy has no bfloat16, which is the upper half of a float32.
    return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)


def _interleave_rotary_pairs(matrix: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    # The checkpoint rotates row i of a head with row i + half; llama.cpp rotates neighbours.
    halves = matrix.reshape(heads, 2, -1, matrix.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(matrix.shape)
