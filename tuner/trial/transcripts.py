"""A prompt and its reply as tokens, and the requests that have the target read them again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from spectune.core.causes import Cause
from spectune.core.measurement import RefusedError, Source, TrialError
from spectune.profiles.profile import Request
from spectune.stats.token_odds import Odds, Sampling
from spectune.trial.client import TEMPLATE_FIELDS, Client
from spectune.trial.load import Exchange

_MEDIA = ("image", "audio", "video", "embeds")
_CONSTRAINTS = (
    "presence_penalty",
    "frequency_penalty",
    "bad_words",
    "logit_bias",
    "tools",
    "response_format",
    "structured_outputs",
    "thinking_token_budget",
)
#: Where a chat template may expect the start of a reply, and whether it adds the white space before it.
_FORMS = (("content", False), ("content", True), ("reasoning", False))


@dataclass(frozen=True)
class Transcript:
    """Holds the user's text, so it leaves the trial only with --keep-evidence."""

    conversation: int
    turn: int
    source: Source
    #: The request that the reply answers.
    sent: Mapping[str, Any]
    sampling: Sampling
    prompt: list[int]
    reply: list[int]
    #: The odds of the reply's tokens by the pass that wrote them. Asking for them would slow a timed reply.
    as_written: Sequence[Odds] = ()
    #: Token ids do not carry an image, so such a request is read again as a chat, in this form.
    form: tuple[str, bool] | None = None


def has_media(request: Request) -> bool:
    contents = (message.get("content") for message in request.messages)
    parts = (part for content in contents if isinstance(content, list | tuple) for part in content)
    return any(kind in part.get("type", "") for part in parts for kind in _MEDIA)


def transcribe(
    exchange: Exchange, source: Literal["timed", "band"], defaults: Mapping[str, Any], *, as_chat: bool
) -> Transcript:
    call, reply = exchange.call, exchange.reply
    params = {**defaults, **call.request.params}
    sampling = Sampling(
        **{name: params[name] for name in ("temperature", "top_k", "top_p", "min_p") if name in params},
        is_constrained=params.get("repetition_penalty", 1) != 1 or any(map(params.get, _CONSTRAINTS)),
    )
    sent = {"messages": call.request.messages, **call.request.params}
    form = _FORMS[0] if as_chat and has_media(call.request) else None
    return Transcript(
        call.conversation,
        call.turn,
        source,
        sent,
        sampling,
        reply.prompt_token_ids,
        reply.token_ids,
        form=form,
    )


async def as_the_template_renders(client: Client, transcript: Transcript) -> Transcript:
    """A reply that goes back as text can come out as other tokens. Those are the ones to score."""
    prompt, reply = transcript.prompt, transcript.reply
    rendered = []
    for form in _FORMS:
        shaped = replace(transcript, form=form)
        _, body = await reading(client, shaped, len(prompt) + len(reply))
        try:
            tokens = (await client.post("/tokenize", body))["tokens"]
        except RefusedError:
            continue
        if tokens[: len(prompt)] == prompt and len(tokens) > len(prompt):
            rendered.append(replace(shaped, reply=tokens[len(prompt) :][: len(reply)]))
            if tokens[len(prompt)] == reply[0]:
                return rendered[-1]
    if not rendered:
        raise TrialError(Cause.FAILED_REQUESTS, "the chat template cannot put a reply after its image")
    return rendered[0]


async def reading(
    client: Client, transcript: Transcript, length: int, padding: int = 0
) -> tuple[str, dict[str, Any]]:
    """The path and body of a request whose prompt is the first `length` tokens, then `padding` more."""
    tokens = (transcript.prompt + transcript.reply)[:length]
    if transcript.form is None:
        return "/v1/completions", {"prompt": tokens + transcript.prompt[-1:] * padding}
    field, strips = transcript.form
    text = await spelled(client, tokens[len(transcript.prompt) :])
    message = {"role": "assistant", "content": "", field: text.lstrip() if strips else text}
    # A template drops an empty message, and with it the reasoning.
    message["content"] += " a" * max(padding, field != "content")
    return "/v1/chat/completions", {
        **{name: transcript.sent[name] for name in TEMPLATE_FIELDS if name in transcript.sent},
        "messages": [*transcript.sent["messages"], message],
        "add_generation_prompt": False,
        "continue_final_message": True,
    }


async def spelled(client: Client, tokens: Sequence[int]) -> str:
    return str((await client.post("/detokenize", {"tokens": tokens}))["prompt"])
