"""The target with an MTP head of its own. It is saved as MiMo, whose layers are Llama's with biases."""

import json
from pathlib import Path

import torch
from fitting import overfit
from replies import TARGET, Reply
from safetensors.torch import save_file
from torch import nn
from transformers import AutoTokenizer, PreTrainedModel, Qwen2Config
from transformers.models.qwen2.modeling_qwen2 import Qwen2DecoderLayer, Qwen2RMSNorm

_AS_IN_TARGET = (
    *("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
    *("num_key_value_heads", "max_position_embeddings", "rms_norm_eps", "rope_parameters"),
    *("bos_token_id", "eos_token_id"),
)
_DEPTH = 2


def train_mtp_target(target: PreTrainedModel, replies: list[Reply], folder: Path) -> None:
    # Transformers has no MiMo config class; the Qwen2 one has the same fields and needs no remote code.
    config = Qwen2Config(
        **{key: getattr(target.config, key) for key in _AS_IN_TARGET},
        tie_word_embeddings=False,
        attn_implementation="sdpa",
    )
    head = Qwen2DecoderLayer(config, 0)
    for name in ("token_layernorm", "hidden_layernorm", "final_layernorm"):
        head.add_module(name, Qwen2RMSNorm(config.hidden_size, config.rms_norm_eps))
    head.input_proj = nn.Linear(2 * config.hidden_size, config.hidden_size, bias=False)
    overfit(head, replies, lambda reply: _loss(head, target, reply))

    weights = target.state_dict()
    biased = [name for name in weights if name.endswith(("q_proj.weight", "k_proj.weight", "v_proj.weight"))]
    weights |= {name.replace("weight", "bias"): torch.zeros(len(weights[name])) for name in biased}
    weights |= head.state_dict(prefix="model.mtp_layers.0.")
    AutoTokenizer.from_pretrained(TARGET).save_pretrained(folder)
    save_file({name: weight.bfloat16() for name, weight in weights.items()}, folder / "model.safetensors")
    mimo = {"architectures": ["MiMoForCausalLM"], "num_nextn_predict_layers": 1, "dtype": "bfloat16"}
    (folder / "config.json").write_text(json.dumps(config.to_diff_dict() | mimo, indent=1))


def _loss(head: nn.Module, target: PreTrainedModel, reply: Reply) -> torch.Tensor:
    """The head is run on its own output, as vLLM runs it for K above 1."""
    states, start, losses = reply.last_states, reply.prompt_tokens, []
    for depth in range(1, _DEPTH + 1):
        tokens = reply.token_ids[:, depth:-1]
        positions = torch.arange(tokens.shape[1])[None] + depth - 1
        embedded = target.model.embed_tokens(tokens) * (positions != 0)[..., None]
        joined = [head.hidden_layernorm(states[:, : tokens.shape[1]]), head.token_layernorm(embedded)]
        inputs = head.input_proj(torch.cat(joined, -1))
        states = head.final_layernorm(
            head(inputs, position_embeddings=target.model.rotary_emb(inputs, positions))
        )
        logits = target.lm_head(states[0, start - 1 :])
        losses.append(nn.functional.cross_entropy(logits, reply.token_ids[0, start + depth :]))
    return torch.stack(losses).sum()
