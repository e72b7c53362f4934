"""Over-fits drafters to a small model's replies, so that tests see drafts accepted. They are of no other use.

Usage: python training PROMPTS.jsonl OUT_DIR
"""

import sys
from pathlib import Path

import torch
from heads import KINDS, train_head
from native_mtp import train_mtp_target
from replies import TARGET, greedy_replies
from transformers import AutoModelForCausalLM

prompts, out = map(Path, sys.argv[1:])
torch.manual_seed(0)
# float32, because bfloat16 is very slow on a CPU without AVX-512.
target = AutoModelForCausalLM.from_pretrained(TARGET, dtype=torch.float32).eval().requires_grad_(False)
replies = greedy_replies(target, prompts)
for kind in KINDS:
    print(f"Training {kind}", flush=True)
    train_head(kind, target, replies, out / kind)
print("Training mtp-target", flush=True)
train_mtp_target(target, replies, out / "mtp-target")
