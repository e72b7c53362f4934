"""EAGLE-3, DFlash and DSpark drafts, built and saved by the `speculators` package."""

from pathlib import Path

import torch
from fitting import overfit
from replies import TARGET, Reply, small_vocabulary, tapped_layers
from speculators import DFlashDraftModel, DSparkDraftModel, Eagle3DraftModel
from transformers import LlamaConfig, PreTrainedModel, Qwen3Config

KINDS = {
    "eagle3": (Eagle3DraftModel, LlamaConfig),
    "dflash": (DFlashDraftModel, Qwen3Config),
    "dspark": (DSparkDraftModel, Qwen3Config),
}
_AS_IN_TARGET = (
    *("vocab_size", "hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim"),
    *("max_position_embeddings", "rms_norm_eps", "rope_parameters"),
)
_OPTIONS = {
    "verifier_name_or_path": TARGET,
    "draft_attn_impl": "sdpa",
    "loss_fn": "ce",
    "loss_implementation": "eager",
    # EAGLE-3
    "norm_before_residual": True,
    "ttt_steps": 3,
    "ttt_step_loss_decay": 1.0,
    # Block drafters
    "block_size": 4,
    "mask_token_id": 3,
    "max_anchors": 64,
    "markov_rank": 32,
}


def train_head(kind: str, target: PreTrainedModel, replies: list[Reply], folder: Path) -> None:
    model_class, config_class = KINDS[kind]
    # One layer: the CPU kernel for RMS norm reads only the first row of a weight that has one a layer.
    layer = config_class(
        **{key: getattr(target.config, key) for key in _AS_IN_TARGET},
        num_hidden_layers=1,
        intermediate_size=1024,
        tie_word_embeddings=False,
    )
    vocabulary = small_vocabulary(replies)
    options = _OPTIONS | {"target_layer_ids": tapped_layers(target), "draft_vocab_size": len(vocabulary)}
    model = model_class.from_training_args(
        layer,
        t2d=torch.isin(torch.arange(layer.vocab_size), vocabulary),
        d2t=vocabulary - torch.arange(len(vocabulary)),
        **options,
    ).float()
    step_options, _ = model_class.get_trainer_kwargs(**options)

    def loss_of(reply: Reply) -> torch.Tensor:
        positions = torch.arange(reply.token_ids.shape[1])[None]
        states = reply.tapped_states
        by_token = {
            "input_ids": reply.token_ids,
            "verifier_last_hidden_states": reply.last_states,
            "loss_mask": positions >= reply.prompt_tokens,
            "position_ids": positions,
            "document_ids": torch.zeros_like(positions),
        }
        if kind == "eagle3":  # It reads each token with the hidden state of the one before.
            states, by_token = states[:, :-1], {name: value[:, 1:] for name, value in by_token.items()}
        return model(hidden_states=states, **by_token, **step_options)[1]

    overfit(model, replies, loss_of)
    model.bfloat16().save_pretrained(folder)
