"""Speeds, and ratios of speeds, from timed requests.

    a reply's time = its prefill + its tokens / tokens per step x step time

A few requests give the prefill and the step time. Tokens per step vary with the text, so where more replies
tell them than were timed, that figure takes the place of the timed replies' own.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from spectune.core.goal import Goal, Objective
from spectune.core.measurement import LoadRun, Sample
from spectune.stats.acceptance import Pooled, tokens_per_step
from spectune.stats.counters import decode_steps
from spectune.stats.estimate import Estimate, combine, ratio_of_sums

#: A first token takes its prefill and this many steps: its own, and on average half of the one under way.
STEPS_IN_TTFT = 1.5


def _speed_at_load(run: LoadRun, objective: Objective, pooled: Estimate | None) -> Estimate:
    # Tokens over latency is the speed of one request. By Little's law, times the streams it is the throughput
    # at full load, with no ramp-up or drain in it. Arrivals fix the throughput, so there it counts alone.
    streams = 1 if objective == "latency" else run.load.concurrency or 1
    timed = tokens_per_step(run.acceptance) if pooled else None
    stretch, stepping = (timed.value / pooled.value, _stepping_share(run)) if timed and pooled else (1.0, 0.0)
    step_ms = [stepping * (s.e2e_ms - s.ttft_ms) for s in run.samples]
    terms = [
        (s.conversation, streams * max(s.output_tokens, 1), (s.e2e_ms + (stretch - 1) * own) / 1000)
        for s, own in zip(run.samples, step_ms, strict=True)
    ]
    estimate = ratio_of_sums(terms)
    if run.step_error:
        # Under a number that no conversation has, and no other load.
        estimate = replace(
            estimate, influence={**estimate.influence, -(run.load.concurrency or 1): run.step_error}
        )
    if not (timed and pooled):
        return estimate
    share = stretch * sum(step_ms) / 1000 / sum(seconds for *_, seconds in terms)
    return replace(combine([(1, estimate), (share, pooled), (-share, timed)]), log_value=estimate.log_value)


def _stepping_share(run: LoadRun) -> float:
    """The share of decoding that goes on steps. In the rest a reply waits for other requests' prefills."""
    decode_ms, step = sum(s.e2e_ms - s.ttft_ms for s in run.samples), step_time_ms(run)
    prefill_ms = sum(max(s.ttft_ms - STEPS_IN_TTFT * step, 0) for s in run.samples)
    return max(0.0, 1 - (requests_in_flight(run) - 1) * prefill_ms / decode_ms) if decode_ms else 0.0


def over_loads(runs: Sequence[LoadRun], estimates: Sequence[Estimate]) -> Estimate:
    """The weighted geometric mean."""
    total = sum(run.load.weight for run in runs)
    return combine([(run.load.weight / total, each) for run, each in zip(runs, estimates, strict=True)])


def speed(runs: Sequence[LoadRun], goal: Goal, pooled: Pooled | None = None) -> Estimate:
    """Tokens a second over all loads. Without `pooled` it is a plain count of tokens over time."""
    at_loads = [_speed_at_load(run, goal.objective, pooled.get(run.load) if pooled else None) for run in runs]
    return over_loads(runs, at_loads)


def gain(
    runs: Sequence[LoadRun],
    reference: Sequence[LoadRun],
    goal: Goal,
    pooled: Pooled | None = None,
    reference_pooled: Pooled | None = None,
) -> Estimate:
    """On all requests, or on those that both sides got to, whichever is more precise."""

    def on(own: Sequence[LoadRun], other: Sequence[LoadRun]) -> Estimate:
        return combine([(1, speed(own, goal, pooled)), (-1, speed(other, goal, reference_pooled))])

    whole = on(runs, reference)
    if all(len(run.samples) == len(other.samples) for run, other in zip(runs, reference, strict=True)):
        return whole
    shared = on(list(map(shared_with, runs, reference)), list(map(shared_with, reference, runs)))
    return min(whole, shared, key=lambda estimate: estimate.margin(0.95))


def shared_with(run: LoadRun, other: LoadRun) -> LoadRun:
    """The part of `run` whose requests `other` has too, or all of it if there is no such part."""
    shared = {(sample.conversation, sample.turn) for sample in other.samples}
    kept = [at for at, sample in enumerate(run.samples) if (sample.conversation, sample.turn) in shared]
    return keep(run, kept) if kept else run


def keep(run: LoadRun, positions: Sequence[int]) -> LoadRun:
    acceptance = tuple(run.acceptance[at] for at in positions) if run.acceptance else ()
    return replace(run, samples=tuple(run.samples[at] for at in positions), acceptance=acceptance)


def steps_of(run: LoadRun) -> list[float]:
    """Each sample's decode steps. Where replies do not tell theirs, the server's counters give a mean."""
    if run.acceptance:
        return [reply.steps for reply in run.acceptance]
    counters = run.counters
    per_token = (
        decode_steps(counters) / max(counters.generated - counters.requests, 1) if counters.drafts else 1
    )
    return [per_token * max(sample.output_tokens - 1, 0) for sample in run.samples]


def mean_tokens_per_step(run: LoadRun, pooled: Pooled) -> float:
    if run.load in pooled:
        return pooled[run.load].value
    steps = sum(steps_of(run))
    return sum(max(sample.output_tokens - 1, 0) for sample in run.samples) / steps if steps else 1.0


def step_time_ms(run: LoadRun) -> float:
    """A decode step as requests see it, with its share of the waits for other requests' prefills."""
    return sum(s.e2e_ms - s.ttft_ms for s in run.samples) / max(sum(steps_of(run)), 1)


def throughput(run: LoadRun, pooled: Pooled | None = None) -> float:
    """Output tokens a second."""
    if run.load.request_rate is None:
        return _speed_at_load(run, "throughput", pooled.get(run.load) if pooled else None).value
    ends = [sample.due_s + sample.e2e_ms / 1000 for sample in run.samples]
    rate = run.load.request_rate
    if run.overloaded and max(ends) > min(ends):
        rate = min(rate, (len(ends) - 1) / (max(ends) - min(ends)))
    return rate * sum(sample.output_tokens for sample in run.samples) / len(run.samples)


def requests_in_flight(run: LoadRun) -> float:
    """For arrivals, the mean by Little's law."""
    return run.load.concurrency or (run.load.request_rate or 0) * fmean(s.e2e_ms / 1000 for s in run.samples)


def latencies_ms(samples: Sequence[Sample], metric: str) -> list[float]:
    return [value for sample in samples if (value := getattr(sample, f"{metric}_ms")) is not None]
