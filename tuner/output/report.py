"""report.html: one page that needs no network."""

from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from spectune.engine.config_file import render_config
from spectune.output import charts, comparison, rounds, untried_lines, verdict
from spectune.output.files import write_atomically
from spectune.output.result import Result


def write_report(result: Result, folder: Path) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    answer = verdict.answer(result)
    page = environment.get_template("report.html.j2").render(
        result=result,
        verdict=verdict,
        comparison=comparison,
        rounds=rounds,
        untried=untried_lines.by_reason(result),
        answer=answer,
        config=render_config(answer.server_config) if answer else None,
        round_chart=charts.speedup_by_round(result),
        speedup_chart=charts.speedup_by_length(result),
        acceptance_chart=charts.acceptance_by_position(result),
        latency_chart=charts.throughput_by_latency(result),
        time_chart=charts.time_by_phase(result),
        plotly_js=get_plotlyjs,
    )
    path = folder / "report.html"
    write_atomically(path, page)
    return path
