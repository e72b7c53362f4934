"""The training loop."""

import random
from collections.abc import Callable

import torch
from replies import Reply

_EPOCHS = 12
_LEARNING_RATE = 1e-3


def overfit(model: torch.nn.Module, replies: list[Reply], loss_of: Callable[[Reply], torch.Tensor]) -> None:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _LEARNING_RATE, total_steps=_EPOCHS * len(replies), pct_start=0.1, cycle_momentum=False
    )
    order = random.Random(0)
    for _ in range(_EPOCHS):
        for reply in order.sample(replies, len(replies)):
            optimizer.zero_grad()
            loss_of(reply).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            schedule.step()
