"""vLLM's Prometheus counters, and the acceptance figures that follow from them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import fields
from itertools import zip_longest

from prometheus_client.parser import text_string_to_metric_families

from spectune.trial.measurement import Counters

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


def add(first: Counters, second: Counters, sign: int = 1) -> Counters:
    positions = zip_longest(first.accepted_per_position, second.accepted_per_position, fillvalue=0)
    names = (field.name for field in fields(Counters) if field.name != "accepted_per_position")
    return Counters(
        accepted_per_position=tuple(a + sign * b for a, b in positions),
        **{name: getattr(first, name) + sign * getattr(second, name) for name in names},
    )


def total(counters: Iterable[Counters]) -> Counters:
    result = Counters()
    for part in counters:
        result = add(result, part)
    return result


def acceptance_per_position(counters: Counters) -> tuple[float, ...]:
    return tuple(count / counters.drafts for count in counters.accepted_per_position if counters.drafts)


def drafted_share(counters: Counters) -> float:
    """The share of decode steps that had a draft."""
    # vLLM counts acceptance before it cuts a reply at its end, so the difference can fall below the drafts.
    steps = max(counters.drafts, counters.generated - counters.accepted - counters.requests)
    return counters.drafts / steps if steps else 0.0
