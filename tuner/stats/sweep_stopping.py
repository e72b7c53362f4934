"""Which lengths of a sweep get more steps, and when a load has had enough."""

from spectune.core.effort import ROUGH_PRECISION
from spectune.core.measurement import LoadRun
from spectune.stats.stopping import Stop, StopRule
from spectune.stats.swept import Race, SweepReading

#: Two step times are compared to this, where that takes little time beside the launch.
_FINEST_ERROR = 0.005


def open_lengths(race: Race) -> list[int]:
    """The runner-up always stays: with one length alone, drift could not be told from it."""
    kept = {race.leader, *race.order[:2]}
    return [length for length in race.order if length in kept or race.may_win(length)]


def is_timed_enough(race: Race, *, may_refine: bool) -> bool:
    """An error in a step's time counts only for the share of the time that goes on steps."""
    share, contenders = race.times.stepping_share, list(filter(race.may_win, race.order))
    if race.times.unproven or any(
        share * race.times.error[length] > ROUGH_PRECISION / 2 for length in contenders
    ):
        return False
    rivals = (length for length in contenders if length != race.leader)
    return not may_refine or all(share * race.timing_error(length) <= _FINEST_ERROR for length in rivals)


def stop_of_sweep(reading: SweepReading, run: LoadRun, rule: StopRule, elapsed_s: float) -> Stop | None:
    """For the last load of `reading`. Its best length is held to the rule that a static launch has."""
    race = reading.races[-1]
    stop = rule(reading.run_at(race.leader, len(reading.races) - 1, run), elapsed_s)
    may_refine = stop is Stop.ENOUGH and elapsed_s < rule.patience_s
    return stop if elapsed_s >= rule.seconds or is_timed_enough(race, may_refine=may_refine) else None
