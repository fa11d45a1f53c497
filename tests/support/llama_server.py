"""llama.cpp's server with SmolLM2-135M-Instruct, which is converted to GGUF on first use."""

import json
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

from dev import CACHE, netns, tools
from dev.locking import acquire_lock

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def run_llama_server(context_length):
    """Yields the server's URL. The server may still be loading the model."""
    command = [tools.get_program("llama-server"), "--model", get_model_path(), "--host", "127.0.0.1"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command += ["--port", str(port), "--ctx-size", str(context_length), "--parallel", "1", "--threads", "1"]
    with subprocess.Popen(command) as process:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def get_model_path():
    path = CACHE / "models" / "smollm2-135m-instruct.gguf"
    with acquire_lock(path.name):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            convert_model(path.with_suffix(".partial"))
            path.with_suffix(".partial").rename(path)
    return path


def download_file(name):
    with netns.enter_host_namespace():
        return Path(hf_hub_download(REPOSITORY, name))


def convert_model(output_path):
    config = json.loads(download_file("config.json").read_bytes())
    writer = gguf.GGUFWriter(output_path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokenizer(writer, config)
    add_tensors(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_tokenizer(writer, config):
    tokenizer = json.loads(download_file("tokenizer.json").read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    control_tokens = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control_tokens else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(json.loads(download_file("tokenizer_config.json").read_bytes())["chat_template"])


def add_tensors(writer, config):
    """Reads the safetensors file directly, because its library needs PyTorch for bfloat16."""
    data = np.memmap(download_file("model.safetensors"), mode="r")
    header_end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(bytes(data[8:header_end]))
    header.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head_size = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, entry in header.items():
        start, end = (header_end + offset for offset in entry["data_offsets"])
        tensor = gguf.dequantize(np.asarray(data[start:end]), gguf.GGMLQuantizationType[entry["dtype"]])
        if "q_proj" in name or "k_proj" in name:  # llama.cpp's rotary embedding pairs adjacent rows
            tensor = tensor.reshape(-1, 2, half_head_size, config["hidden_size"]).swapaxes(1, 2)
        tensor = tensor.reshape(entry["shape"])
        writer.add_tensor(
            names.get_name(name, try_suffixes=(".weight",)),
            tensor.astype(np.float16) if tensor.ndim == 2 else tensor,
        )
