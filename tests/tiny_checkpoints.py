"""Tiny checkpoints that real vLLM serves with `--load-format dummy`.

They hold a config and, for targets, a tokenizer. They show that a method starts, drafts and
reports, and say nothing of its speed or acceptance.
Each function makes the folder that it is given and returns it.
"""

import json
import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: What a server needs to run them on a CPU.
SERVER_ARGS = ("--load-format", "dummy", "--enforce-eager", "--max-model-len", "2048")

_LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 49152,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "hidden_act": "silu",
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
}
_GEMMA4 = _LLAMA | {
    "architectures": ["Gemma4ForCausalLM"],
    "model_type": "gemma4_text",
    "layer_types": ["sliding_attention", "full_attention"],
    "sliding_window": 512,
    "global_head_dim": 64,
    "hidden_size_per_layer_input": 0,
    "hidden_activation": "gelu_pytorch_tanh",
    "tie_word_embeddings": True,
}


def write_config(folder, config):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def _target(folder, config):
    folder = write_config(folder, config)
    for name in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
        shutil.copyfile(hf_hub_download(TOKENIZER, name), folder / name)
    return folder


def llama_target(folder):
    """The target of `eagle_draft`."""
    return _target(folder, _LLAMA)


def gemma4_target(folder):
    return _target(folder, _GEMMA4)


def eagle_draft(folder):
    return write_config(folder, _LLAMA | {"architectures": ["EagleLlamaForCausalLM"], "num_hidden_layers": 1})


def gemma4_assistant(folder):
    """The MTP draft of `gemma4_target`."""
    config = {
        "architectures": ["Gemma4AssistantForCausalLM"],
        "model_type": "gemma4_assistant",
        "backbone_hidden_size": _GEMMA4["hidden_size"],
        "use_ordered_embeddings": False,
        "tie_word_embeddings": True,
        "torch_dtype": "bfloat16",
        "text_config": _GEMMA4 | {"num_kv_shared_layers": 2, "vocab_size_per_layer_input": 0},
    }
    return write_config(folder, config)
