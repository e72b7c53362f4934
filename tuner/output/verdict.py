"""What a result means, in the words that the terminal, the report and the exports share."""

import shlex
from collections.abc import Iterable, Sequence
from itertools import groupby

from spectune.core.interval import Interval
from spectune.core.outcome import WORTHWHILE_GAIN
from spectune.output.result import Challenger, Result, SweepResult, TrialResult

GREEDY_ONLY = (
    "For greedy traffic only: this config did not pass the check of sampled output. The export makes "
    "temperature 0 the server's default, and clients must not ask for a higher one."
)
SPEED_NAMES = {"throughput": "throughput", "latency": "speed per request", "goodput": "speed"}


def launches(result: Result) -> list[TrialResult]:
    """Every trial, so a sweep is there once for each of its lengths."""
    return [*result.trials, *result.confirmation]


def sweep_of(result: Result, number: int) -> SweepResult | None:
    """The sweep that a trial's number belongs to, even if the result has no such trial."""
    return next((sweep for sweep in result.sweeps if number in sweep.trials), None)


def length(trial: TrialResult) -> int:
    return int((trial.speculative_config or {}).get("num_speculative_tokens", 0))


def winning_trial(result: Result) -> TrialResult | None:
    """The answer, or in an unfinished study the best so far."""
    return next((trial for trial in launches(result) if trial.number == result.winner), None)


def answer(result: Result) -> TrialResult | None:
    return winning_trial(result) if result.finished else None


def is_unusable(trial: TrialResult) -> bool:
    return trial.status in ("rejected", "failed")


def unusable_trials(result: Result) -> list[TrialResult]:
    return [trial for trial in launches(result) if is_unusable(trial)]


def faults(result: Result) -> list[list[TrialResult]]:
    """The unusable trials, with those of one reason and one candidate or swept drafter together."""
    grouped: dict[tuple[str, str | None], list[TrialResult]] = {}
    for trial in unusable_trials(result):
        name = trial.label if trial.sweep is None else trial.drafter
        grouped.setdefault((name, trial.reason), []).append(trial)
    return list(grouped.values())


def shared_label(trials: Sequence[TrialResult]) -> str:
    """Of trials of one candidate or one swept drafter."""
    last = trials[-1]
    return last.label if last.sweep is None else at_lengths(last.drafter, map(length, trials))


def found_no_better(result: Result) -> bool:
    """Then a figure from the search, however high, is no argument."""
    return result.outcome in ("no_gain", "inconclusive")


def ranked_trials(result: Result) -> list[TrialResult]:
    """The search's usable trials, fastest first. Of a length that was swept twice, the later one counts."""
    latest = {trial.label: trial for trial in result.trials}
    counted = (trial for trial in result.trials if trial.sweep is None or trial is latest[trial.label])
    return sorted((trial for trial in counted if not is_unusable(trial)), key=speed, reverse=True)


def speed(trial: TrialResult) -> float:
    if trial.speedup:
        return trial.speedup.value
    return 0.0 if trial.speculative_config else 1.0


def winner_word(result: Result) -> str:
    if not result.finished:
        return "best so far"
    return "fallback" if result.outcome == "inconclusive" else "winner"


def standing(result: Result, trial: TrialResult) -> str:
    if trial.number == result.winner:
        return winner_word(result)
    if result.challenger and trial.number == result.challenger.trial:
        return "challenger"
    if trial.status != "complete":
        return trial.status
    return "over limits" if trial.meets_limits is False else "complete" if trial.sweep is None else "swept"


def printable(text: str) -> str:
    """One line with no control characters, which could end a comment or drive a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def count(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def spans(numbers: Iterable[int]) -> str:
    """Such as 1, 2, 4-8."""
    parts = []
    for _, members in groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in members]
        parts += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else run
    return ", ".join(parts)


def at_lengths(drafter: str, lengths: Iterable[int]) -> str:
    return f"{drafter} K={text}" if (text := spans(lengths)) else drafter


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def ratio(interval: Interval) -> str:
    return f"{interval.value:.2f}x (95% interval {interval.low:.2f} to {interval.high:.2f})"


def short_ratio(interval: Interval | None) -> str:
    return f"{interval.value:.2f}x ({interval.low:.2f}-{interval.high:.2f})" if interval else "-"


def trial_ratio(trial: TrialResult) -> str:
    if is_unusable(trial):
        return "-"
    return short_ratio(trial.speedup) if trial.speculative_config else "1.00x"


def headline(result: Result) -> str:
    winner = winning_trial(result)
    if winner is None:
        failed = result.trials and all(map(is_unusable, result.trials))
        return "No answer: no launch gave a usable measurement" if failed else "No answer yet"
    if not result.finished:
        return f"No answer yet. Best so far: {winner.label}"
    if result.outcome == "inconclusive":
        if result.decision == "change":
            return "Inconclusive, but remove your speculative config"
        return f"Inconclusive: {winner.label} stays" if result.decision else "Inconclusive: nothing changes"
    if result.decision == "keep":
        return f"Keep your speculative config: {winner.label}"
    if result.decision == "change":
        if winner.speculative_config is None:
            return "Remove your speculative config"
        return f"Change your speculative config to {winner.label}"
    return f"Use {winner.label}" if winner.speculative_config else "Do not speculate"


def evidence(result: Result) -> list[str]:
    """The sentences under the headline: the gain, and how far it can be trusted."""
    winner = winning_trial(result)
    if winner is None:
        if unusable_trials(result):
            return ["Mend the cause of the failure, then run the same command with --retry-failed."]
        return ["Nothing has been measured. If the study has stopped, run the same command to resume it."]
    if not result.finished:
        resume = "The study has not finished. If it has stopped, run the same command to resume it."
        if winner.speculative_config is None:
            return [f"{_why_baseline(result)} This is not confirmed.", resume]
        return [f"{_gain(result, winner.speedup or result.speedup)}, not confirmed.", resume]
    if result.outcome == "inconclusive":
        return _inconclusive(result)
    sentences = _no_gain(result) if result.outcome == "no_gain" else []
    if winner.speculative_config:
        sentences.append(_own_gain(result))
    elif result.outcome != "no_gain":
        sentences.append(_why_baseline(result) + ("" if result.confirmed else " This is not confirmed."))
    if result.decision == "change" and result.versus_incumbent:
        sentences.append(f"Against the config you have now: {ratio(result.versus_incumbent)}.")
    return [*sentences, *_noise(result)]


def kept_export(result: Result) -> str | None:
    if result.kept_export is None:
        return None
    return (
        "vllm.yaml and serve.sh still hold the earlier answer, which this study did not replace. "
        f"Its result and report are in {result.kept_export}."
    )


def side_trial_evidence(result: Result, trial: TrialResult) -> list[str]:
    """The same for a trial that is exported although it is not the answer."""
    sentences = [f"Trial {trial.number}, {trial.label}: unconfirmed, and not the study's answer."]
    if trial.speculative_config is None:
        return sentences
    if result.challenger and result.challenger.label == trial.label:
        sentences.append(f"It {_challenge(result, result.challenger)}.")
    elif trial.speedup:
        where = "one launch" if trial.sweep is None else "a sweep"
        sentences.append(f"{_gain(result, trial.speedup)} in {where}.")
    if all(each.sweep is not None for each in launches(result) if each.label == trial.label):
        sentences.append(
            f"It was not launched by itself: launch {trial.sweep} took turns through several lengths, "
            "under a scheduler that this config does not have."
        )
    if trial.output_check == "unchecked":
        sentences.append("Its output was not checked.")
    if trial.greedy_only:
        sentences.append(GREEDY_ONLY)
    elif result.greedy_only:
        sentences.append("The study's answer did not pass the check of sampled output, and this may not.")
    return sentences


def traffic(result: Result) -> str:
    used = result.traffic
    parts = [count(used.conversations, "conversation"), " / ".join(used.loads)]
    if used.temperatures:
        low, high = min(used.temperatures), max(used.temperatures)
        parts.append(f"temperature {low:g}" + (f" to {high:g}" if high > low else ""))
    if used.limits:
        parts.append(f"within {' and '.join(used.limits)}")
    text = f"{used.profile} ({', '.join(parts)})."
    if used.too_long:
        text += f" Left out as too long for the model's context: {used.too_long:,}."
    if used.is_sample:
        text += " This is only a sample: give --profile your own prompts before you deploy."
    return text


def hardware(result: Result) -> str:
    machine = result.machine
    gpus = f"{machine.gpus_per_server} x " if machine.gpus_per_server else ""
    architecture = f" ({machine.architecture})" if machine.architecture else ""
    return f"{gpus}{machine.device}{architecture}, vLLM {machine.vllm_version}"


def scope(result: Result) -> dict[str, str]:
    """What the verdict holds for."""
    return {"Model": result.model, "Traffic": traffic(result), "Hardware": hardware(result)}


def warnings(result: Result) -> list[str]:
    return [GREEDY_ONLY, *result.warnings] if result.greedy_only else result.warnings


def needs(result: Result, trial: TrialResult) -> list[str]:
    """What a server needs beside its config file."""
    lines = []
    if trial.env:
        settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in trial.env.items())
        lines.append(f"Needs this environment, which a config file cannot set: {settings}")
    if result.secret_variables:
        lines.append(f"Needs these secrets in the environment: {', '.join(result.secret_variables)}")
    return lines


def _gain(result: Result, speedup: Interval) -> str:
    return f"{SPEED_NAMES[result.objective].capitalize()} is {ratio(speedup)} of the baseline's"


def _why_baseline(result: Result) -> str:
    candidates = [trial for trial in result.trials if trial.speculative_config]
    if not candidates:
        return "Only the baseline was measured."
    if all(map(is_unusable, candidates)):
        return f"Every candidate ({len(candidates)} tried) was rejected or failed, which leaves the baseline."
    return "No usable candidate was clearly better than the baseline."


def _pairs(pairs: int) -> str:
    return f"{count(pairs, 'pair')} of fresh launches" if pairs else "the search"


def _own_gain(result: Result) -> str:
    gain = _gain(result, result.speedup)
    if result.confirmed and result.pairs:
        return f"{gain}, confirmed by {_pairs(result.pairs)}."
    return f"{gain} in {_pairs(result.pairs)}{'' if result.confirmed else ', not confirmed'}."


def _present(result: Result) -> str:
    return "the config you have" if result.decision == "keep" else "the baseline"


def _challenge(result: Result, challenger: Challenger) -> str:
    return f"measured {ratio(challenger.speedup)} against {_present(result)} in {_pairs(challenger.pairs)}"


def _best_challenger(result: Result, challenger: Challenger) -> str:
    return f"The best challenger, {challenger.label}, {_challenge(result, challenger)}."


def _no_gain(result: Result) -> list[str]:
    if result.challenger:
        return [
            f"Nothing that was tried is {WORTHWHILE_GAIN - 1:.0%} better than {_present(result)}.",
            _best_challenger(result, result.challenger),
        ]
    if result.decision == "keep":
        return ["No candidate was clearly faster than the config you have."]
    return [_why_baseline(result)]


def _inconclusive(result: Result) -> list[str]:
    if result.decision == "change":
        stays = "Your speculative config was rejected or failed. The rest of what you have stays."
    else:
        speculation = "its speculative config" if result.decision else "no speculation"
        stays = f"What you have stays, with {speculation}."
    unsettled, challenger = result.unsettled, result.challenger
    sentences = [stays, unsettled.reason if unsettled else "The study could not confirm an answer."]
    if challenger:
        sentences.append(_best_challenger(result, challenger))
    sentences += _noise(result)
    if unsettled:
        sentences.append(unsettled.remedy)
    if challenger:
        sentences.append(f"`spectune export --trial {challenger.trial}` gives the challenger, unconfirmed.")
    return sentences


def _noise(result: Result) -> list[str]:
    if result.launch_noise is None:
        return []
    return [f"Noise between launches of one config was {result.launch_noise:.1%}."]
