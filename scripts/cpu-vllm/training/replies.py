"""The training data: the target's greedy replies, with the hidden states that drafters read."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import AutoTokenizer, PreTrainedModel

TARGET = "HuggingFaceTB/SmolLM2-135M-Instruct"
REPLY_TOKENS = 64


@dataclass(frozen=True)
class Reply:
    """Each tensor is a batch of one, over the prompt and the reply."""

    token_ids: torch.Tensor
    prompt_tokens: int
    #: The inputs of the layers that `tapped_layers` names, side by side.
    tapped_states: torch.Tensor
    #: From before the last norm.
    last_states: torch.Tensor


def tapped_layers(target: PreTrainedModel) -> list[int]:
    """vLLM's default for EAGLE-3."""
    count = target.config.num_hidden_layers
    return [2, count // 2, count - 3]


@torch.no_grad()
def greedy_replies(target: PreTrainedModel, prompts: Path) -> list[Reply]:
    tokenizer = AutoTokenizer.from_pretrained(TARGET, padding_side="left")
    chats = [json.loads(line)["messages"] for line in prompts.read_text().splitlines()]
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
    )
    outputs = target.generate(**batch, do_sample=False, max_new_tokens=REPLY_TOKENS)
    replies, last_states = [], []
    with target.model.norm.register_forward_pre_hook(lambda _, inputs: last_states.append(inputs[0])):
        for output, mask in zip(outputs.tolist(), batch["attention_mask"].tolist(), strict=True):
            prompt, reply = output[mask.index(1) : len(mask)], output[len(mask) :]
            if tokenizer.eos_token_id in reply:
                reply = reply[: reply.index(tokenizer.eos_token_id) + 1]
            token_ids = torch.tensor([prompt + reply])
            states = target.model(token_ids, output_hidden_states=True).hidden_states
            tapped = torch.cat([states[layer] for layer in tapped_layers(target)], -1)
            replies.append(Reply(token_ids, len(prompt), tapped, last_states.pop()))
    return replies


def small_vocabulary(replies: list[Reply], size: int = 2048) -> torch.Tensor:
    """Sorted ids of the tokens that were seen, and of the lowest others. Fewer logits train faster."""
    seen = torch.cat([reply.token_ids[0] for reply in replies]).tolist()
    return torch.tensor(sorted(list(dict.fromkeys([*seen, *range(size)]))[:size]))
