"""The fresh launches that turn a lead in the search into an answer.

The best of many noisy trials is overrated, so the search only nominates. Contenders are then launched in
rounds: one after another on the same GPUs, on prompts that the search did not use.
"""

import math
from collections import Counter

from spectune.core.candidate import Candidate
from spectune.core.effort import Effort
from spectune.core.launch import Launch
from spectune.decide.budget import trial_seconds
from spectune.decide.rounds import MOST_IN_A_ROUND, is_soon_after, new_round
from spectune.decide.situation import LaunchRequest
from spectune.decide.standing import Standing

#: One pair is likely to confirm a lead of this size.
_LARGE_LEAD = 1.5
_FINEST_PRECISION = 0.015


def fresh_launches(standing: Standing) -> list[LaunchRequest]:
    """Rounds that were begun are finished first. New ones begin when all the others have ended."""
    situation = standing.situation
    if not standing.contenders or not has_time(standing, launches=1):
        return []
    for place in situation.free:
        if request := _carry_on(standing, place):
            return [request]
    if situation.in_flight or standing.pairs_left <= 0 or not has_time(standing, launches=2):
        return []
    return _begin_rounds(standing)


def has_time(standing: Standing, launches: int) -> bool:
    return standing.situation.seconds_left > launches * trial_seconds(standing.evidence.launches)


def _carry_on(standing: Standing, place: str) -> LaunchRequest | None:
    evidence, situation = standing.evidence, standing.situation
    last = next((each for each in reversed(evidence.launches) if each.place == place), None)
    if last is None or not last.is_fresh:
        return None
    made = [
        each
        for candidate in evidence.usable
        for each in evidence.fresh(candidate)
        if each.stage == last.stage
    ]
    met = sorted(
        (each for each in made if each.candidate in standing.contenders), key=lambda each: each.number
    )
    missing = [c for c in standing.contenders if all(each.candidate != c for each in made)]
    if not met or not missing or len(made) >= MOST_IN_A_ROUND or standing.pairs_left <= 0:
        return None
    if met[0].number < situation.first_number and not is_soon_after(met[0], situation.now):
        return None
    return _request(standing, missing[0], last.stage, place, first=met[0])


def _begin_rounds(standing: Standing) -> list[LaunchRequest]:
    """Side by side, and in turns as to who goes first. On two GPU groups that is a crossover."""
    evidence, contenders = standing.evidence, standing.contenders
    challenger = next(candidate for candidate in contenders if candidate != evidence.current)
    contest = standing.contest(challenger)
    if contest.pairs:
        count = max(2, len(contest.pairs))
    else:
        count = 2 if 1 < contest.advantage.value < _LARGE_LEAD else 1
    count = min(count, max(1, standing.pairs_left // (len(contenders) - 1)))

    openers = {each.stage: each.candidate for each in reversed(evidence.launches)}
    went_first = Counter(openers[launch.stage] for launch in evidence.fresh(challenger))
    stages, requests = [launch.stage for launch in evidence.launches], []
    for place in standing.situation.free[:count]:
        first = min(contenders, key=went_first.__getitem__)
        went_first[first] += 1
        stages.append(new_round(stages))
        requests.append(_request(standing, first, stages[-1], place, first=None))
    return requests


def _request(
    standing: Standing, candidate: Candidate, stage: str, place: str, first: Launch | None
) -> LaunchRequest:
    evidence, question = standing.evidence, standing.evidence.question
    # A large lead is clear on few prompts.
    best, second = (evidence.scores[contender] for contender in standing.contenders[:2])
    needed = max(abs(math.log(best / second)) / 6, _FINEST_PRECISION)
    effort = Effort(
        min(needed, Effort().precision),
        # Each further launch adds its prompts to those of the earlier ones.
        min(needed * math.sqrt(1 + len(evidence.fresh(candidate))), Effort().rough_precision),
        rival=tuple(first.measurement.runs) if first else (),
        is_pair=True,
        may_burst=question.pools_acceptance(candidate),
    )
    return LaunchRequest(candidate, stage, place, effort, probe=not evidence.is_probed(candidate))
