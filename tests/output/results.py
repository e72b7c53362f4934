"""Results for tests. Every figure is made up."""

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.machine import Machine
from spectune.output.result import (
    Acceptance,
    Challenger,
    Interval,
    LoadResult,
    Percentiles,
    Prediction,
    Result,
    SweepResult,
    Traffic,
    TrialResult,
    Unsettled,
    Untried,
)
from spectune.search_spaces.drafter import Drafter

MODEL = "example/Target-8B"
EAGLE = Drafter("eagle3", "example/Target-8B-speculator.eagle3")
DFLASH = Drafter("dflash", "example/Target-8B-DFlash")
NGRAM = Drafter("ngram", options={"prompt_lookup_min": 2, "prompt_lookup_max": 4})
MARKUP = '</script><img src="missing.png" onerror="document.title=1"><a href="x">[/bold] link</a>'
ROCM = Machine(
    platform="rocm", device="Made-up GPU", architecture="gfx942", gpus_per_server=2, vllm_version="0.32.0"
)


def interval(value):
    return Interval(value=value, low=value * 0.97, high=value * 1.03)


def percentiles(median):
    return Percentiles(p50=median, p95=median * 2, p99=median * 3)


def trial(number, drafter=None, length=0, speedup=1.0, *, streams=(8,), keep=0.75, settings=None, **changes):
    candidate = Candidate(drafter, length) if drafter else BASELINE
    rates = [keep ** (position + 1) for position in range(length)]
    acceptance = drafter and Acceptance(
        mean_accepted_length=1 + sum(rates), rate=sum(rates) / length, per_position=rates, drafted_share=1
    )
    loads = [
        LoadResult(
            load=f"{count} streams",
            requests=64,
            output_tokens_per_s=1000 * count * speedup / (9 + count / 8),
            goodput_tokens_per_s=None,
            speedup=drafter and interval(speedup),
            ttft_ms=percentiles(50 if drafter else 40),
            tpot_ms=percentiles((9 + count / 8) / speedup),
            e2e_ms=percentiles(2000 / speedup),
            longest_gap_ms=80,
            acceptance=acceptance,
            prefix_cache_hit_rate=0.25 if drafter else 0.3,
            preemptions=2 if drafter else 0,
            overloaded=False,
            client_saturated=False,
        )
        for count in streams
    ]
    speculation = {"speculative-config": candidate.speculative_config} if drafter else {}
    fields = {
        "number": number,
        "label": candidate.label,
        "drafter": drafter.label if drafter else "baseline",
        "speculative_config": candidate.speculative_config,
        "status": "complete",
        "cause": None,
        "reason": None,
        "speedup": drafter and interval(speedup),
        "acceptance": acceptance,
        "loads": loads,
        "meets_limits": None,
        "output_check": "passed",
        "kv_cache_tokens": 900_000 if drafter else 1_000_000,
        "attention_backends": ["TRITON_ATTN"],
        "seconds": {"launch": 120, "warm-up": 10, "measure": 60, "check": 8, "stop": 2},
        "log": f"logs/{number}.log",
        "server_config": {"model": MODEL, "tensor-parallel-size": 2, **speculation, **(settings or {})},
        "env": {"VLLM_ROCM_USE_AITER": "1"},
    }
    return TrialResult(**fields | changes)


def failed(number, drafter=None, length=0, reason="The server ran out of memory while starting."):
    broken = {"status": "failed", "cause": "out_of_memory", "reason": reason, "output_check": "unchecked"}
    return trial(number, drafter, length, **broken, loads=[], acceptance=None).model_copy(
        update={"speedup": None, "seconds": {"launch": 90, "stop": 2}}
    )


def rejected(number, drafter, length, speedup=3.0):
    reason = "The target finds its replies unlikely."
    return trial(
        number,
        drafter,
        length,
        speedup,
        status="rejected",
        cause="output",
        reason=reason,
        output_check="failed",
    )


def result(trials, winner, **changes):
    best = next((each for each in trials if each.number == winner), None)
    loads = [load.load for load in trials[0].loads] if trials else []
    fields = {
        "model": MODEL,
        "speculative_config": best and best.speculative_config,
        "speedup": (best and best.speedup) or Interval(value=1, low=1, high=1),
        "confirmed": False,
        "launches": len(trials),
        "versus_incumbent": None,
        "decision": None,
        "finished": winner is not None,
        "winner": winner,
        "greedy_only": False,
        "warnings": [],
        "notes": [],
        "objective": "throughput",
        "traffic": Traffic(
            profile="starter",
            is_sample=True,
            conversations=200,
            loads=loads or ["8 streams"],
            limits=[],
            temperatures=[0],
            default_sampling={},
            too_long=0,
        ),
        "machine": ROCM,
        "secret_variables": [],
        "trials": trials,
        "confirmation": [],
        "predictions": [],
        "spectune_version": "0.1.0",
    }
    return Result(**fields | changes)


def won(*, streams=(8,), settings=None, env=None, drafter=EAGLE, **changes):
    """Trial 3 wins: 1.90x in the search, and 1.84x when confirmed."""
    shared = {"streams": streams, "settings": settings} | ({"env": env} if env else {})
    trials = [
        trial(0, **shared),
        trial(1, drafter, 2, 1.7, **shared),
        trial(2, DFLASH, 7, 1.6, keep=0.8, **shared),
        trial(3, drafter, 4, 1.9, **shared),
        trial(4, NGRAM, 5, 0.95, keep=0.3, status="pruned", output_check="unchecked", **shared),
        rejected(5, DFLASH, 11),
        failed(6, DFLASH, 15),
    ]
    curve = [1.4, 1.7, 1.85, 1.9, 1.87, 1.8, 1.72]
    fields = {
        "outcome": "gain",
        "confirmed": True,
        "pairs": 1,
        "speedup": interval(1.84),
        "confirmation": [trial(7, drafter, 4, 1.84, round="a", **shared), trial(8, round="a", **shared)],
        "predictions": [
            Prediction(drafter=drafter.label, length=length, speedup=interval(value))
            for length, value in enumerate(curve, 1)
        ],
    }
    return result(trials, 3, **fields | changes)


def rounds(first_number, drafter, length, speedups):
    """A pair of launches for each speed-up, in alternating order."""
    launches = []
    for index, speedup in enumerate(speedups):
        sides = [(drafter, length, speedup), ()][:: -1 if index % 2 else 1]
        for side in sides:
            launches.append(trial(first_number + len(launches), *side, round=f"r{index}", place="GPU 0,1"))
    return launches


def no_gain(**changes):
    """Trial 1 measured 1.30x in the search, and no better than the baseline in three pairs."""
    fields = {
        "outcome": "no_gain",
        "confirmed": True,
        "launch_noise": 0.012,
        "challenger": Challenger(trial=1, label=f"{EAGLE.label} K=3", speedup=interval(1.01), pairs=3),
        "confirmation": rounds(3, EAGLE, 3, [1.02, 1.0, 1.01]),
    }
    return result([trial(0), trial(1, EAGLE, 3, 1.3), trial(2, DFLASH, 7, 0.9)], 0, **fields | changes)


def inconclusive(**changes):
    wide = Interval(value=1.06, low=0.95, high=1.18)
    fields = {
        "outcome": "inconclusive",
        "confirmed": False,
        "launch_noise": 0.094,
        "challenger": Challenger(trial=1, label=f"{EAGLE.label} K=3", speedup=wide, pairs=8),
        "unsettled": Unsettled(reason="Launches differ too much.", remedy="Run it on a quiet machine."),
        "confirmation": rounds(3, EAGLE, 3, [1.2, 0.9, 1.1, 1.25, 0.95, 1.04, 0.92, 1.15]),
        "untried": [
            Untried(drafter=EAGLE.label, lengths=[1, 2, 4, 5, 6, 8], reason="Predicted to be slower."),
            Untried(drafter=DFLASH.label, lengths=[3], reason="Predicted to be slower."),
            Untried(drafter="suffix", lengths=[], reason="It needs a package."),
        ],
    }
    return no_gain(**fields | changes)


def sweep(number, drafter, speedups, set_aside=None):
    """A sweep, and the trials that it gives. `speedups` is by length."""
    numbers, log = list(range(number, number + len(speedups))), f"logs/{number}.log"
    seconds = trial(number).seconds
    shared = {"sweep": number, "log": log, "seconds": {name: s / len(numbers) for name, s in seconds.items()}}
    trials = [
        trial(own, drafter, *each, **shared) for own, each in zip(numbers, speedups.items(), strict=True)
    ]
    for each in trials:
        each.loads[0].step_time_error = 0.01
    fields = {"drafter": drafter.label, "lengths": list(speedups), "seconds": seconds, "log": log}
    return SweepResult(
        number=number, trials=numbers, set_aside=set_aside, **fields
    ), [] if set_aside else trials


def swept(**changes):
    """Trial 4 wins. EAGLE's K=8 is swept twice, and DFlash's sweep is set aside."""
    sweeps = [
        sweep(1, EAGLE, dict(enumerate([1.4, 1.7, 1.85, 1.9, 1.87, 1.8, 1.72, 1.7], 1))),
        sweep(9, NGRAM, dict(enumerate([1.1, 1.2, 1.22, 1.18, 1.1], 1))),
        sweep(14, EAGLE, {8: 1.65, 12: 1.5}),
        sweep(16, DFLASH, {3: 2.5, 7: 3.0}, "Its steps took twice as long."),
    ]
    fields = {
        "outcome": "gain",
        "confirmed": True,
        "pairs": 1,
        "launches": 7,
        "sweeps": [each for each, _ in sweeps],
        "confirmation": rounds(18, EAGLE, 4, [1.84]),
    }
    return result([trial(0), *(each for _, trials in sweeps for each in trials)], 4, **fields | changes)


def candidates_of(study):
    """By launch, as the loop gives them to the Optuna view."""
    drafters = {drafter.label: drafter for drafter in (EAGLE, DFLASH, NGRAM)}
    return {each.number: Candidate(drafters[each.drafter], each.lengths[-1]) for each in study.sweeps} | {
        each.number: Candidate(drafters[each.drafter], each.speculative_config["num_speculative_tokens"])
        if each.speculative_config
        else BASELINE
        for each in [*study.trials, *study.confirmation]
        if each.sweep is None
    }


def marked_up():
    drafter = Drafter(MARKUP, MARKUP)
    study = won(drafter=drafter, model=MARKUP, warnings=[MARKUP], notes=[MARKUP], env={"VLLM_X": MARKUP})
    study.trials.append(failed(9, drafter, 1, reason=MARKUP))
    study.traffic.profile = MARKUP
    return study


def large():
    drafters = [Drafter("eagle3", f"example/draft-{index}") for index in range(25)]
    trials = [
        trial(number, drafters[number % 25], 1 + number // 25, 1 + number / 500) for number in range(1, 500)
    ]
    return result([trial(0), *trials], 499)


STUDIES = {
    "winner": won,
    "several loads": lambda: won(streams=(4, 32, 128), greedy_only=True, notes=["A note."]),
    "baseline wins": lambda: result([trial(0), trial(1, EAGLE, 3, 0.9, keep=0.3)], 0),
    "all failed": lambda: result([trial(0), failed(1, EAGLE, 3), rejected(2, NGRAM, 5)], 0),
    "unfinished": lambda: result(
        [trial(0), trial(1, EAGLE, 3, 1.5)], 1, finished=False, speculative_config=None, speedup=interval(1)
    ),
    "empty": lambda: result([], None),
    "failed baseline": lambda: result([failed(0)], None),
    "no gain": no_gain,
    "inconclusive": inconclusive,
    "earlier export kept": lambda: inconclusive(kept_export="earlier/before-launch-9"),
    "keep": lambda: won(outcome="no_gain", decision="keep", versus_incumbent=interval(1)),
    "change": lambda: won(decision="change", versus_incumbent=interval(1.12)),
    "swept": swept,
    "markup": marked_up,
    "large": large,
}
