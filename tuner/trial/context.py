"""What a started server can take: its context limit, and whether it has a chat template."""

import json
from collections.abc import Iterable

from spectune.core.measurement import RefusedError, TrialError
from spectune.profiles.profile import Request
from spectune.trial.client import Client
from spectune.trial.prompts import Pool

_TEMPLATE_TOKENS = 512


def most_tokens(request: Request) -> int:
    """Before its template. A token holds at least a byte."""
    return len(json.dumps([request.messages, request.params.get("tools")]))


async def has_chat_template(client: Client) -> bool:
    try:
        await client.tokenize(Request(({"role": "user", "content": "Hello"},)))
    except TrialError as error:
        return "chat template" not in error.failure.detail
    return True


async def find_tight_requests(
    client: Client, pools: Iterable[Pool], max_model_len: int
) -> list[tuple[int, int, int]]:
    """The requests whose output limit does not fit in the context, each with the room that is left."""
    tight = []
    for number, conversation in {n: c for pool in pools for n, c in pool.items()}.items():
        for turn, request in enumerate(conversation):
            wanted = request.params["max_tokens"]
            # Most requests need no counting.
            if most_tokens(request) + _TEMPLATE_TOKENS + wanted <= max_model_len:
                continue
            try:
                room = max_model_len - len(await client.tokenize(request))
            except RefusedError as error:
                if "maximum context length" not in error.failure.detail:
                    continue
                room = 0
            if room < wanted:
                tight.append((number, turn, room))
    return tight
