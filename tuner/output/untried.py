"""What was not launched, and why."""

from collections import defaultdict
from collections.abc import Iterator

from spectune.decide.evidence import Evidence
from spectune.decide.search import search_state
from spectune.output.result import Untried
from spectune.planning.plan import Plan


def untried(plan: Plan, evidence: Evidence, cut_short: str | None) -> Iterator[Untried]:
    for skipped in plan.space.skipped:
        label = " ".join(filter(None, [skipped.method, skipped.draft]))
        yield Untried(drafter=label, lengths=[], reason=f"Left out: {skipped.reason.rstrip('.')}.")
    prospects = {prospect.origin.key: prospect for prospect in search_state(evidence).prospects}
    for drafter in plan.space.drafters:
        forms = {form.key for form in (drafter, *map(drafter.with_options, drafter.fallbacks))}
        launched = {candidate.length for candidate in evidence.search if candidate.drafter_key in forms}
        still_open = {c.length for c in prospects[drafter.key].open} if drafter.key in prospects else set()
        faults = [each.launch.number for each in evidence.faults if each.candidate.drafter_key in forms]
        ruled_out = f"Ruled out by the fault in trial {faults[-1]}." if faults else "Its launches were lost."
        by_reason = defaultdict(list)
        for length in (length for length in drafter.lengths if length not in launched):
            by_reason[_not_chosen(plan, cut_short) if length in still_open else ruled_out].append(length)
        yield from (Untried(drafter=drafter.label, lengths=ks, reason=why) for why, ks in by_reason.items())


def _not_chosen(plan: Plan, cut_short: str | None) -> str:
    if cut_short:
        return f"The search stopped early. {cut_short}"
    why = "The search expected no gain" if plan.options.sampler == "guided" else "The sampler drew others"
    return f"{why}. --sampler grid launches every length."
