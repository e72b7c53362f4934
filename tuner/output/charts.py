"""The report's figures, as Plotly's JSON. Its graph objects would take longer than the rest of the page."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from spectune.core.interval import Interval
from spectune.output import verdict
from spectune.output.result import LoadResult, Result, SweepResult, TrialResult
from spectune.output.rounds import doubts, rounds

#: From Okabe and Ito's palette for colour-blind readers, with darker shades added.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#8c6d31")
GREY = "#59636e"
PALE = "#c5ccd4"
MOST_ROWS = 20

Trace = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    figure: dict[str, Any]
    caption: str
    #: Names and colours. The page draws the key, because Plotly's cannot wrap a repository's name.
    key: dict[str, str] = field(default_factory=dict)


def speedup_by_length(result: Result) -> Chart | None:
    measured = [trial for trial in _speculative(result) if trial.speedup]
    if not measured:
        return None
    colours = _colours(result)
    drafters = list(dict.fromkeys(trial.drafter for trial in measured))
    traces: list[Trace] = []
    for index, drafter in enumerate(drafters):
        trials = [trial for trial in measured if trial.drafter == drafter]
        # Drafters stand side by side at one K, so that their intervals do not hide each other.
        shift = (index - (len(drafters) - 1) / 2) * min(0.06, 0.4 / len(drafters))
        # The fastest are drawn last, on top.
        traces[:0] = [
            *_predicted(result, drafter, colours),
            *_swept_line(trials, shift, colours[drafter]),
            _measured(result, trials, shift, colours[drafter]),
        ]
    longest = max(map(verdict.length, measured))
    layout = _speedup_layout("Drafted tokens, K", 400)
    layout["xaxis"]["dtick"] = 1 if longest <= 16 else 2
    caption = "Points are the search's measurements with 95% intervals; hollow ones were stopped early."
    if result.winner in {trial.number for trial in measured}:
        caption += f" The star is the {verdict.winner_word(result)}."
    if verdict.found_no_better(result):
        caption += " Each is from one launch, and none was confirmed as a gain over what you have."
    if any(trial.sweep is not None for trial in measured):
        caption += " A solid line joins lengths that were swept: one server took turns through them."
    if any(prediction.drafter in drafters for prediction in result.predictions):
        caption += " Dotted lines are the search model's predictions, not measurements."
    return Chart(
        {"data": traces, "layout": layout}, caption, _key({name: colours[name] for name in drafters})
    )


def speedup_by_round(result: Result) -> Chart | None:
    points: dict[str, list[tuple[int, TrialResult]]] = {}
    every_round = rounds(result)
    for number, launches in enumerate(every_round, 1):
        for launch in launches:
            if launch.speculative_config and launch.speedup and not verdict.is_unusable(launch):
                points.setdefault(launch.label, []).append((number, launch))
    if not points or len(every_round) < 2:
        return None
    colours = dict.fromkeys(points, PALE) | dict(zip(points, PALETTE, strict=False))
    traces = []
    for index, (label, own) in enumerate(points.items()):
        trace = _measured(result, [launch for _, launch in own], 0, colours[label])
        trace["x"] = [number + (index - (len(points) - 1) / 2) * 0.4 / len(points) for number, _ in own]
        trace["marker"]["symbol"] = ["circle-open" if doubts(launch) else "circle" for _, launch in own]
        traces.append(trace)
    layout = _speedup_layout("Round", 300)
    layout["xaxis"] |= {"dtick": 1 + len(every_round) // 13, "range": [0.5, len(every_round) + 0.5]}
    caption = "Each point is a fresh launch against the baseline of its round."
    if any(doubts(launch) for own in points.values() for _, launch in own):
        caption += " Hollow ones were disturbed."
    return Chart({"data": traces, "layout": layout}, caption, _key(colours))


def acceptance_by_position(result: Result) -> Chart | None:
    trials = _longest_of_sweeps(_speculative(result))
    rows = [(trial, trial.acceptance.per_position) for trial in trials if trial.acceptance]
    shown = rows[:MOST_ROWS]
    width = max((len(rates) for _, rates in shown), default=0)
    if not width:
        return None
    heatmap = {
        "type": "heatmap",
        "x": list(range(1, width + 1)),
        "y": [_plain(_short_label(trial)) for trial, _ in shown],
        "z": [[*rates, *[None] * (width - len(rates))] for _, rates in shown],
        "text": [[f"{100 * rate:.0f}" for rate in rates] + [""] * (width - len(rates)) for _, rates in shown],
        "hovertext": [[_hover(trial.label, f"{rate:.1%}") for rate in rates] for trial, rates in shown],
        "texttemplate": "%{text}",
        "hoverinfo": "text",
        "hoverongaps": False,
        "colorscale": [[0, "#f2f7fb"], [1, "#4a9fd8"]],
        "textfont": {"color": "#1f2328"},
        "showscale": False,
        "zmin": 0,
        "zmax": 1,
        "xgap": 2,
        "ygap": 2,
    }
    layout = _layout("Position in the draft", "", 70 + 30 * max(2, len(shown)))
    layout["xaxis"] |= {"dtick": 1 if width <= 12 else 2, "showgrid": False, "tickangle": 0}
    layout["yaxis"] |= {"type": "category", "autorange": "reversed", "showgrid": False}
    caption = "Per cent of drafts that were accepted up to each position, fastest trial first."
    if any(trial.sweep is not None for trial in trials):
        caption += " A swept drafter is shown once, at its longest K."
    if len(rows) > len(shown):
        caption += f" These are {len(shown)} of {len(rows)} trials; trials.csv has all."
    return Chart({"data": [heatmap], "layout": layout}, caption)


def throughput_by_latency(result: Result) -> Chart | None:
    """Each drafter at its fastest, or at the winning length, and the baseline."""
    best: dict[str, TrialResult] = {}
    for trial in verdict.ranked_trials(result):
        if trial.loads and (trial.drafter not in best or trial.number == result.winner):
            best[trial.drafter] = trial
    if sum(len(trial.loads) for trial in best.values()) < 2:
        return None
    per_token = all(load.tpot_ms for trial in best.values() for load in trial.loads)

    def latency_ms(load: LoadResult) -> float:
        return load.tpot_ms.p50 if per_token and load.tpot_ms else load.e2e_ms.p50

    colours = _colours(result)
    traces = []
    for trial in best.values():
        labelled = trial.speculative_config is None or trial.number == result.winner
        traces.append(
            {
                "x": [latency_ms(load) for load in trial.loads],
                "y": [load.output_tokens_per_s for load in trial.loads],
                "mode": "lines+markers+text" if labelled else "lines+markers",
                "text": [_plain(load.load) for load in trial.loads],
                "textposition": "top center",
                "cliponaxis": False,
                "hovertext": [
                    _hover(trial.label, load.load, f"{load.output_tokens_per_s:,.1f} tokens/s")
                    for load in trial.loads
                ],
                "hoverinfo": "text",
                "line": {"color": colours[trial.drafter], "width": 1.5},
                "marker": _marker(result, [trial], colours[trial.drafter]),
            }
        )
    x_title = "Median time per output token, ms" if per_token else "Median time per request, ms"
    layout = _layout(x_title, "Output tokens a second", 380)
    layout["xaxis"]["rangemode"] = layout["yaxis"]["rangemode"] = "tozero"
    layout["margin"] |= {"r": 30, "t": 24}
    caption = "One trial for each drafter, with a point for each load. Up and to the left is better."
    if verdict.found_no_better(result):
        caption += " These are the search's launches, which confirm nothing."
    if any(trial.sweep is not None for trial in best.values()):
        caption += " For a swept length the times are computed from its steps, not observed."
    key = _key({trial.label: colours[trial.drafter] for trial in best.values()})
    return Chart({"data": traces[::-1], "layout": layout}, caption, key)


def time_by_phase(result: Result) -> Chart | None:
    def static(trials: list[TrialResult]) -> list[TrialResult]:
        return [trial for trial in trials if trial.sweep is None]

    counted = [sweep for sweep in result.sweeps if not sweep.set_aside]
    groups: list[tuple[str, str, Sequence[TrialResult | SweepResult]]] = [
        ("Search", PALETTE[0], [*static(verdict.ranked_trials(result)), *counted]),
        (
            "Confirmation",
            PALETTE[2],
            [trial for trial in result.confirmation if not verdict.is_unusable(trial)],
        ),
        ("Rejected or failed", PALETTE[1], static(verdict.unusable_trials(result))),
        ("Sweeps set aside", PALE, [sweep for sweep in result.sweeps if sweep.set_aside]),
    ]
    launches = sorted((each for *_, own in groups for each in own), key=lambda each: each.number)
    total_s = sum(sum(each.seconds.values()) for each in launches)
    if not total_s:
        return None
    phases = list(dict.fromkeys(phase for each in launches for phase in each.seconds))
    traces, key = [], {}
    for name, colour, trials in groups:
        if not trials:
            continue
        key[name] = colour
        seconds = [sum(trial.seconds.get(phase, 0) for trial in trials) for phase in phases]
        traces.append(
            {
                "type": "bar",
                "orientation": "h",
                "x": [value / 60 for value in seconds],
                "y": phases,
                "hovertext": [_hover(name, verdict.duration(value)) for value in seconds],
                "hoverinfo": "text",
                "marker": {"color": colour},
            }
        )
    layout = _layout("Minutes", "", 70 + 32 * max(2, len(phases)))
    layout["barmode"] = "stack"
    layout["yaxis"] |= {"autorange": "reversed", "showgrid": False}
    caption = (
        f"{verdict.count(len(launches), 'launch', 'launches')}: {verdict.duration(total_s)} of server time"
    )
    if result.machine.gpus_per_server:
        caption += f", or {total_s * result.machine.gpus_per_server / 3600:.2f} GPU-hours"
    return Chart({"data": traces, "layout": layout}, caption + ".", key)


def _speculative(result: Result) -> list[TrialResult]:
    return [trial for trial in verdict.ranked_trials(result) if trial.speculative_config]


def _longest_of_sweeps(ranked: list[TrialResult]) -> list[TrialResult]:
    """A drafter's swept lengths share their acceptance. The longest takes the place of the fastest."""
    longest = {t.drafter: t for t in sorted(ranked, key=verdict.length) if t.sweep is not None}
    rows = (trial if trial.sweep is None else longest[trial.drafter] for trial in ranked)
    return list({trial.number: trial for trial in rows}.values())


def _colours(result: Result) -> dict[str, str]:
    drafters = dict.fromkeys(trial.drafter for trial in _speculative(result))
    baselines = {trial.drafter: GREY for trial in result.trials if trial.speculative_config is None}
    return dict.fromkeys(drafters, PALE) | dict(zip(drafters, PALETTE, strict=False)) | baselines


def _key(colours: dict[str, str]) -> dict[str, str]:
    """Only the fastest drafters have a colour of their own."""
    return {"slower drafters" if colour == PALE else name: colour for name, colour in colours.items()}


def _measured(result: Result, trials: list[TrialResult], shift: float, colour: str) -> Trace:
    speedups: list[Interval] = [trial.speedup for trial in trials if trial.speedup]
    return {
        "mode": "markers",
        "x": [verdict.length(trial) + shift for trial in trials],
        "y": [speedup.value for speedup in speedups],
        "error_y": {
            "array": [speedup.high - speedup.value for speedup in speedups],
            "arrayminus": [speedup.value - speedup.low for speedup in speedups],
            "color": colour,
            "thickness": 1.5,
            "width": 3,
        },
        "marker": _marker(result, trials, colour),
        "hovertext": [
            _hover(f"Trial {trial.number}: {trial.label}", f"Measured {verdict.short_ratio(trial.speedup)}")
            for trial in trials
        ],
        "hoverinfo": "text",
    }


def _swept_line(trials: list[TrialResult], shift: float, colour: str) -> list[Trace]:
    swept = sorted((trial for trial in trials if trial.sweep is not None), key=verdict.length)
    trace = {
        "mode": "lines",
        "x": [verdict.length(trial) + shift for trial in swept],
        "y": [verdict.speed(trial) for trial in swept],
        "line": {"color": colour, "width": 1.5},
        "hoverinfo": "skip",
    }
    return [trace] if swept else []


def _predicted(result: Result, drafter: str, colours: dict[str, str]) -> list[Trace]:
    points = sorted((p for p in result.predictions if p.drafter == drafter), key=lambda p: p.length)
    if not points:
        return []
    trace = {
        "mode": "lines",
        "x": [point.length for point in points],
        "y": [point.speedup.value for point in points],
        "line": {"color": colours[drafter], "width": 1.5, "dash": "dot"},
        "opacity": 0.7,
        "hovertext": [
            _hover(f"{drafter} K={point.length}", f"Predicted {verdict.short_ratio(point.speedup)}")
            for point in points
        ],
        "hoverinfo": "text",
    }
    return [trace]


def _marker(result: Result, trials: list[TrialResult], colour: str) -> dict[str, Any]:
    def symbol(trial: TrialResult) -> str:
        if trial.number == result.winner:
            return "star"
        return "circle-open" if trial.status == "pruned" else "circle"

    symbols = [symbol(trial) for trial in trials]
    sizes = [16 if name == "star" else 9 for name in symbols]
    # One value, unlike a list of one, styles every point of the trace.
    style = (
        {"symbol": symbols, "size": sizes} if len(trials) > 1 else {"symbol": symbols[0], "size": sizes[0]}
    )
    return {**style, "color": colour, "opacity": 1, "line": {"color": colour, "width": 1.5}}


def _layout(x_title: str, y_title: str, height: int) -> dict[str, Any]:
    axis = {
        "automargin": True,
        "fixedrange": True,
        "zeroline": False,
        "gridcolor": "#e8ebef",
        "ticks": "outside",
        "tickcolor": "#fff",
    }
    return {
        "height": height,
        "showlegend": False,
        "hovermode": "closest",
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": GREY},
        "xaxis": {**axis, "title": {"text": x_title, "standoff": 10}},
        "yaxis": {**axis, "title": {"text": y_title, "standoff": 10}},
    }


def _speedup_layout(x_title: str, height: int) -> dict[str, Any]:
    baseline = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1}
    layout = _layout(x_title, "Speed-up over the baseline", height)
    layout["shapes"] = [{**baseline, "line": {"color": GREY, "width": 1}}]
    layout["xaxis"]["tickangle"] = 0
    layout["yaxis"]["ticksuffix"] = "x"
    return layout


def _short_label(trial: TrialResult) -> str:
    method = (trial.speculative_config or {}).get("method", "")
    return f"#{trial.number} {method} K={verdict.length(trial)}"


def _hover(*lines: str) -> str:
    return "<br>".join(_plain(part) for line in lines for part in textwrap.wrap(line, 44))


def _plain(text: str) -> str:
    """Plotly reads links and styles in a label."""
    return html.escape(text, quote=False)
