"""Keeping prompt text out of what a trial writes down."""

import json
import re
from collections.abc import Iterable

from spectune.trial.prompts import Pool

_WINDOW = 16
_LONGEST_DETAIL = 500


def hide_prompts(message: str, pools: Iterable[Pool]) -> str:
    """Shorten a server's message, and blank whatever in it also stands in a request."""
    message = message[:_LONGEST_DETAIL]
    # A conversation's last turn holds the earlier ones as its history.
    requests = [conversation[-1] for pool in pools for conversation in pool.values()]
    escaped = json.dumps([[r.messages, r.params.get("tools")] for r in requests], ensure_ascii=False)
    contents = [str(part.get("content")) for request in requests for part in request.messages]
    haystack = "\0".join([escaped, *contents])
    characters = list(message)
    for start in range(len(message) - _WINDOW + 1):
        if message[start : start + _WINDOW] in haystack:
            characters[start : start + _WINDOW] = "\0" * _WINDOW
    return " ".join(re.sub("\0+", "[prompt text]", "".join(characters)).split())
