"""Reading vLLM's counters, from /metrics and from single replies."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from spectune.core.causes import Cause
from spectune.core.measurement import Counters, TrialError

_SERIES = {
    "vllm:spec_decode_num_drafts_total": "drafts",
    "vllm:spec_decode_num_draft_tokens_total": "draft_tokens",
    "vllm:spec_decode_num_accepted_tokens_total": "accepted",
    "vllm:generation_tokens_total": "generated",
    "vllm:time_to_first_token_seconds_count": "requests",
    "vllm:prefix_cache_hits_total": "prefix_hits",
    "vllm:prefix_cache_queries_total": "prefix_queries",
    "vllm:num_preemptions_total": "preemptions",
}
_PER_POSITION = "vllm:spec_decode_num_accepted_tokens_per_pos_total"
_RUNNING = ("vllm:num_requests_running", "vllm:num_requests_waiting")
_NEEDED = ("vllm:generation_tokens_total", "vllm:time_to_first_token_seconds_count")
_OF_DRAFTS = tuple(series for series in (*_SERIES, _PER_POSITION) if "spec_decode" in series)


def read_metrics(page: str, speculates: bool) -> tuple[Counters, int]:
    """vLLM lists a counter from its start, so one that is absent says nothing about the drafter."""
    for series in (*_NEEDED, *_OF_DRAFTS) if speculates else _NEEDED:
        if not any(f"\n{series}{after}" in f"\n{page}" for after in "{ "):
            raise TrialError(
                Cause.NO_METRICS, f"/metrics {f'lacks {series}' if page.strip() else 'is empty'}"
            )
    try:
        return parse_metrics(page)
    except (ValueError, KeyError, IndexError, OverflowError):
        raise TrialError(Cause.NO_METRICS, "/metrics is not in Prometheus's format") from None


def parse_metrics(page: str) -> tuple[Counters, int]:
    """The counters, summed over engines, and how many requests the server still holds."""
    # Histograms make up most of the page, and parsing them would hold up the streams being timed.
    wanted = (*_SERIES, _PER_POSITION, *_RUNNING)
    lines = "\n".join(line for line in page.splitlines() if line.startswith(wanted))
    totals: Counter[str] = Counter()
    positions: Counter[int] = Counter()
    for family in text_string_to_metric_families(lines):
        for sample in family.samples:
            if sample.name == _PER_POSITION:
                positions[int(sample.labels["position"])] += int(sample.value)
            else:
                totals[sample.name] += int(sample.value)
    counters = Counters(
        accepted_per_position=tuple(positions[position] for position in range(len(positions))),
        **{name: totals[series] for series, name in _SERIES.items()},
    )
    return counters, sum(totals[series] for series in _RUNNING)


def went_backwards(growth: Counters) -> bool:
    counts = [*(getattr(growth, name) for name in _SERIES.values()), *growth.accepted_per_position]
    return any(count < 0 for count in counts)


def parse_drafting(usage_event: Mapping[str, Any]) -> Counters | None:
    """One reply's own counters, from a server started with --per-request-spec-decode-metrics."""
    try:
        own = usage_event["metrics"]["speculative_decoding"]
        steps_by_accepted, draft_tokens = own["acceptance_histogram"], own["num_draft_tokens"]
    except (KeyError, TypeError):  # vLLM calls their form experimental.
        return None
    per_position = tuple(sum(steps_by_accepted[count:]) for count in range(1, len(steps_by_accepted)))
    return Counters(
        drafts=sum(steps_by_accepted),
        draft_tokens=draft_tokens,
        accepted=sum(per_position),
        accepted_per_position=per_position,
        generated=usage_event["usage"]["completion_tokens"],
        requests=1,
    )


def with_drafting(server: Counters, replies: Counters) -> Counters:
    """The replies' counters, and the server's for what a reply does not tell."""
    return replace(
        replies,
        prefix_hits=server.prefix_hits,
        prefix_queries=server.prefix_queries,
        preemptions=server.preemptions,
    )
