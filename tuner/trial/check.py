"""The trial's part of the output check: which replies are scored, in what order, and for how long."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import aiohttp

from spectune.core.causes import Cause
from spectune.core.measurement import Measurement, Refusal, RefusedError, ReplyScore, TrialError
from spectune.profiles.profile import Request
from spectune.stats.output_check import wrong_output
from spectune.stats.token_odds import Sampling
from spectune.trial import probes
from spectune.trial.client import Timing
from spectune.trial.load import Exchange
from spectune.trial.prompts import Call, with_params
from spectune.trial.replies import is_looping, is_well_formed
from spectune.trial.scoring import Scorer
from spectune.trial.transcripts import Transcript, has_media, spelled, transcribe

_FEWEST_REPLIES, _MOST_REPLIES = 3, 32
#: More replies are not scored just to reach the fewest, once their prompts come to this.
_AMPLE_PROMPT_TOKENS = 4096
_FEWEST_TOKENS = 96
_MOST_BATCHES = 6
#: Of the time that the server took to start: for the timed replies, and again for the mixed batches.
_SHARE_OF_LAUNCH = 0.05
_LEAST_SECONDS = 1.0


@dataclass(frozen=True)
class CheckSpec:
    #: What the server applies to a request that states no sampling.
    default_sampling: Mapping[str, Any]
    #: The requests to take the bands from, by conversation and turn.
    requests: Mapping[tuple[int, int], Request] = field(default_factory=dict)
    #: How many mixed batches are made whatever they cost. With none, only timed replies are scored.
    batches: int = 0
    keep_exchanges: bool = False


@dataclass(frozen=True)
class Check:
    spec: CheckSpec
    scorer: Scorer
    measurement: Measurement
    #: Words for an error that are fit to store. It raises an error that is no fault of the server's.
    explain: Callable[[Exception], Awaitable[str]]

    async def run(self, exchanges: Sequence[Exchange]) -> None:
        """A failure to score leaves the timing standing, and the output unchecked."""
        measurement, seconds = self.measurement, _SHARE_OF_LAUNCH * self.measurement.seconds["launch"]
        # A replayed prompt can get the same reply, which is no further evidence.
        timed = {
            (each.call.conversation, each.call.turn, *each.reply.token_ids): self._transcribe(each, "timed")
            for each in exchanges
            if each.reply.prompt_token_ids and 0 < len(each.reply.token_ids) == each.reply.output_tokens
        }
        if self.spec.keep_exchanges:
            self._keep_visible_faults(exchanges)
        if not timed:
            measurement.scoring_error = "the server returned no token ids"
            return
        await self._score_timed([*timed.values()], time.monotonic() + max(seconds, _LEAST_SECONDS))
        if self.spec.batches and not measurement.scoring_error:
            await self.score_bands()
        if self.spec.batches and not measurement.scoring_error:
            # Last, since a server that cannot sample may not survive it.
            await self._score_mixed(time.monotonic() + seconds)

    def _transcribe(self, exchange: Exchange, source: Literal["timed", "band"]) -> Transcript:
        as_chat = self.scorer.client.has_chat_template
        return transcribe(exchange, source, self.spec.default_sampling, as_chat=as_chat)

    async def _score(self, transcripts: Sequence[Transcript], scores: list[ReplyScore]) -> bool:
        try:
            for transcript in transcripts:
                scores.append(await self.scorer.score(transcript))
                if self.spec.keep_exchanges:
                    self.measurement.exchanges[scores[-1]] = await self._record(transcript)
        except (TrialError, aiohttp.ClientError) as error:
            self.measurement.scoring_error = await self.explain(error)
        return not self.measurement.scoring_error

    async def _score_timed(self, timed: Sequence[Transcript], deadline: float) -> None:
        """A few whatever they cost, then more while the time lasts."""
        # A fault may set in only deep into the context.
        longest = max(timed, key=lambda each: len(each.prompt) + len(each.reply))
        scores = self.measurement.scores
        for transcript in [longest, *(each for each in timed if each is not longest)][:_MOST_REPLIES]:
            has_fewest = len(scores) >= _FEWEST_REPLIES and sum(s.tokens for s in scores) >= _FEWEST_TOKENS
            has_fewest |= sum(score.prompt_tokens or 0 for score in scores) >= _AMPLE_PROMPT_TOKENS
            if (has_fewest and time.monotonic() > deadline) or not await self._score([transcript], scores):
                return

    async def score_bands(self) -> None:
        """A request that fails here is one of the user's, so it fails the launch as a timed one would."""
        client, limit = self.scorer.client, self.scorer.max_model_len
        for call, prompt in await probes.longest_of_each_band(client, self.spec.requests, limit):
            try:
                transcript = await self._greedy_reply(call, prompt)
            except RefusedError as error:
                refusal = Refusal(call.conversation, call.turn, await self.explain(error))
                run = self.measurement.runs[-1]
                self.measurement.runs[-1] = replace(run, refusals=(*run.refusals, refusal))
            else:
                if not await self._score([transcript], self.measurement.scores):
                    return

    async def _greedy_reply(self, call: Call, prompt: list[int]) -> Transcript:
        client = self.scorer.client
        tokens = min(probes.BAND_REPLY_TOKENS, self.scorer.max_model_len - len(prompt))
        if not (client.has_chat_template and has_media(call.request)):
            return await probes.write(client, prompt, Sampling(0), tokens, call)
        call = replace(call, request=with_params(call.request, temperature=0, max_tokens=tokens))
        try:
            reply = await client.patiently(client.stream(call, Timing(time.perf_counter()), read=True))
        except TimeoutError:
            raise TrialError(Cause.STALLED, "a reply to a request with media did not finish") from None
        return self._transcribe(Exchange(call, reply), "band")

    async def _score_mixed(self, deadline: float) -> None:
        client, width = self.scorer.client, len(probes.MIX)
        drafts = first_drafts = (await client.counters())[0].drafts
        for number in range(_MOST_BATCHES):
            began = time.monotonic()
            try:
                written = await probes.batch(client, number, probes.mix(self.spec.default_sampling), width)
            except (TrialError, aiohttp.ClientError) as error:
                self.measurement.probe_error = await self.explain(error)
                return
            if not await self._score(written, self.measurement.probe_scores):
                return
            before, drafts = drafts, (await client.counters())[0].drafts
            if client.speculates and drafts - before < len(written):
                # A schedule can turn drafting off at this batch size.
                width = 1
            now = time.monotonic()
            if number + 1 >= self.spec.batches and now + (now - began) > deadline:
                break
        if client.speculates and drafts == first_drafts:
            self.measurement.scoring_error = "nothing was drafted for the check's own prompts"
        elif wrong_output(self.measurement.probe_scores, ()):
            await self._score_greedy_alone(width)

    async def _score_greedy_alone(self, width: int) -> None:
        """A fault of the mixed batch may need no sampling, and then --greedy-only must not excuse it."""
        for number in range(self.spec.batches):
            written = await probes.batch(self.scorer.client, number, [Sampling(0)] * len(probes.MIX), width)
            alone = [replace(each, source="greedy probe") for each in written]
            if not await self._score(alone, self.measurement.scores):
                return

    async def _record(self, transcript: Transcript) -> dict[str, Any]:
        return {
            "request": transcript.sent,
            "prompt": await spelled(self.scorer.client, transcript.prompt),
            "reply": await spelled(self.scorer.client, transcript.reply),
            "reply_token_ids": transcript.reply,
        }

    def _keep_visible_faults(self, exchanges: Sequence[Exchange]) -> None:
        for exchange in exchanges:
            request, reply = exchange.call.request, exchange.reply
            record = {
                "request": {"messages": request.messages, **request.params},
                "reply": reply.reasoning + reply.content,
                "tool_calls": list(reply.tool_calls.values()),
            }
            if is_looping(reply):
                self.measurement.exchanges[Cause.LOOPING] = record
            if is_well_formed(reply, request.params) is False:
                self.measurement.exchanges[Cause.BROKEN_STRUCTURE] = record
