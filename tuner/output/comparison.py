"""The winner beside the baseline and its rivals: why it won, and what it cost."""

from dataclasses import dataclass

from spectune.output import verdict
from spectune.output.result import Acceptance, LoadResult, Result, TrialResult
from spectune.output.rounds import doubts, rounds
from spectune.output.verdict import length


@dataclass(frozen=True)
class Cost:
    name: str
    baseline: str
    winner: str
    change: str


def compared_pair(result: Result) -> tuple[TrialResult, TrialResult] | None:
    """The baseline and a speculative winner from one round, so that both saw the same GPUs and prompts.

    It is the middle round by speed-up, of the undisturbed if there are any. With no round, the search's
    static launches: a swept length's latencies are computed, and its KV cache is the longest length's.
    """
    winner = verdict.winning_trial(result)
    if winner is None or winner.speculative_config is None:
        return None
    pairs = [pair for launches in rounds(result) if (pair := _pair(launches, winner))]
    if not pairs:
        return None if verdict.found_no_better(result) else _pair(result.trials, winner)
    calm = [pair for pair in pairs if not any(map(doubts, pair))] or pairs
    return sorted(calm, key=lambda pair: verdict.speed(pair[1]))[(len(calm) - 1) // 2]


def _pair(launches: list[TrialResult], winner: TrialResult) -> tuple[TrialResult, TrialResult] | None:
    measured = [trial for trial in launches if trial.status == "complete" and trial.sweep is None]
    baseline = next((trial for trial in measured if trial.speculative_config is None), None)
    twin = next((trial for trial in measured if trial.label == winner.label), None)
    return (baseline, twin) if baseline and twin else None


def paired_loads(result: Result) -> list[tuple[LoadResult, LoadResult]]:
    pair = compared_pair(result)
    if pair is None:
        return []
    baseline_loads = {load.load: load for load in pair[0].loads}
    return [(baseline_loads[load.load], load) for load in pair[1].loads if load.load in baseline_loads]


def costs(result: Result) -> list[Cost]:
    pair = compared_pair(result)
    if pair is None:
        return []
    found = [_cost("KV cache, tokens", pair[0].kv_cache_tokens, pair[1].kv_cache_tokens)]
    loads = paired_loads(result)
    for before, after in loads:
        at = f" at {after.load}" if len(loads) > 1 else ""
        found += [
            _cost(f"TTFT p50{at}, ms", before.ttft_ms.p50, after.ttft_ms.p50),
            _cost(f"TTFT p95{at}, ms", before.ttft_ms.p95, after.ttft_ms.p95),
            _share_cost(f"Prefix-cache hits{at}", before.prefix_cache_hit_rate, after.prefix_cache_hit_rate),
            _cost(f"Preemptions{at}", before.preemptions, after.preemptions),
        ]
    return [cost for cost in found if cost]


def reasons(result: Result) -> list[str]:
    """Why the winner won. The search's figures explain a gain, and never argue against the verdict."""
    winner = verdict.winning_trial(result)
    if winner is None:
        return []
    measured = [
        trial for trial in verdict.ranked_trials(result) if trial.speculative_config and trial.speedup
    ]
    rivals = [trial for trial in measured if trial.label != winner.label]
    sentences = [_overrated(result)] if verdict.found_no_better(result) else _from_the_search(winner, rivals)
    faster = (trial for trial in rivals if verdict.speed(trial) > verdict.speed(winner))
    if over := next((trial for trial in faster if trial.meets_limits is False), None):
        sentences.append(f"{over.label} was faster, but missed the latency limits.")
    return [sentence for sentence in sentences if sentence]


def _from_the_search(winner: TrialResult, rivals: list[TrialResult]) -> list[str | None]:
    sentences = []
    if winner.speculative_config:
        sentences += [_drafting(winner), _other_lengths(winner, rivals), _better_accepted(winner, rivals)]
    rival = next((trial for trial in rivals if trial.drafter != winner.drafter), None)
    if rival:
        kind = "other drafter" if winner.speculative_config else "candidate"
        sentences.append(f"The fastest {kind} in the search was {_measured(rival)}.")
        if winner.speculative_config is None:
            sentences.append(_drafting(rival))
    return sentences


def _overrated(result: Result) -> str | None:
    """For a reader who sees a figure in the search that is above the winner's."""
    winner = verdict.winning_trial(result)
    within_limits = (trial for trial in verdict.ranked_trials(result) if trial.meets_limits is not False)
    if winner is None or all(verdict.speed(trial) <= verdict.speed(winner) for trial in within_limits):
        return None
    return (
        "A figure from the search is one launch, and the best of several is often luck. "
        "Only pairs of fresh launches can show a gain."
    )


def _tokens_per_step(acceptance: Acceptance) -> float:
    return 1 + (acceptance.mean_accepted_length - 1) * acceptance.drafted_share


def _measured(trial: TrialResult) -> str:
    return f"{trial.label}, at {verdict.short_ratio(trial.speedup)}"


def _drafting(trial: TrialResult) -> str | None:
    if trial.acceptance is None:
        return None
    accepted = trial.acceptance
    steps = (
        f", and {accepted.drafted_share:.0%} of steps had a draft" if accepted.drafted_share < 0.95 else ""
    )
    return (
        f"The target accepted {accepted.rate:.0%} of its drafted tokens{steps}, so a decode step gave "
        f"{_tokens_per_step(accepted):.2f} tokens where the baseline's gives one."
    )


def _other_lengths(winner: TrialResult, rivals: list[TrialResult]) -> str | None:
    siblings = [trial for trial in rivals if trial.drafter == winner.drafter]
    shorter = max((trial for trial in siblings if length(trial) < length(winner)), key=length, default=None)
    longer = min((trial for trial in siblings if length(trial) > length(winner)), key=length, default=None)
    if not (shorter or longer):
        return None
    nearest = (trial for trial in (shorter, winner, longer) if trial)
    figures = ", ".join(f"{verdict.speed(trial):.2f}x at K={length(trial)}" for trial in nearest)
    return f"In the search this drafter measured {figures}."


def _better_accepted(winner: TrialResult, rivals: list[TrialResult]) -> str | None:
    if winner.acceptance is None:
        return None
    slower = [
        (_tokens_per_step(trial.acceptance), trial)
        for trial in rivals
        if trial.acceptance and trial.speedup and trial.speedup.high < verdict.speed(winner)
    ]
    tokens, rival = max(slower, key=lambda entry: entry[0], default=(0.0, winner))
    if tokens <= _tokens_per_step(winner.acceptance):
        return None
    return f"{rival.label} gave more tokens a step ({tokens:.2f}) and was still slower: its steps cost more."


def _cost(name: str, before: float | None, after: float | None) -> Cost | None:
    if before is None or after is None:
        return None
    change = f"{after / before - 1:+.0%}" if before else f"{after:+,.0f}"
    style = ",.1f" if isinstance(before, float) else ","
    return Cost(name, format(before, style), format(after, style), change if after != before else "none")


def _share_cost(name: str, before: float | None, after: float | None) -> Cost | None:
    if before is None or after is None:
        return None
    points = round(100 * after) - round(100 * before)
    return Cost(name, f"{before:.0%}", f"{after:.0%}", f"{points:+} points" if points else "none")
