"""Where confirmation stands: who has won, who is still open, and who should meet next."""

from dataclasses import dataclass, field
from functools import cached_property

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.causes import Blame
from spectune.core.launch import Launch
from spectune.core.outcome import WORTHWHILE_GAIN
from spectune.decide.contest import Contest
from spectune.decide.evidence import Evidence
from spectune.decide.situation import Situation
from spectune.stats.noise import MOST_PAIRS
from spectune.trial.prompts import LEAST_REPLY_TOKENS

#: With fewer, a drafter may only have been unlucky in its prompts, so `no_gain` is not said.
FEWEST_CONVERSATIONS = 8
#: Two drafters whose scores are this close meet each other.
_CLOSE = 1.1
#: Either of two drafters that are still level after this many pairs will do.
_MOST_MEETINGS = 3
_MOST_ACCIDENTS = 2


@dataclass(frozen=True)
class Standing:
    evidence: Evidence
    situation: Situation
    _contests: dict[tuple[Candidate, Candidate], Contest] = field(default_factory=dict)

    def contest(self, own: Candidate, other: Candidate | None = None) -> Contest:
        """By default against what the user has."""
        other = other or self.evidence.current
        return self._contests.setdefault((own, other), Contest(self.evidence, own, other))

    @cached_property
    def challengers(self) -> list[Candidate]:
        """Best first. Against an incumbent, the baseline is one. A sweep's best K stands for the rest."""
        evidence = self.evidence
        return [c for c in evidence.ranking if c != evidence.current and c not in evidence.led_by]

    def is_faster(self, candidate: Candidate) -> bool:
        """Clearly so, than what the user has and than not speculating at all."""
        others = {self.evidence.current, BASELINE} - {candidate}
        return all(self.contest(candidate, other).is_won for other in others)

    @cached_property
    def winner(self) -> Candidate | None:
        return next((c for c in self.challengers if self.is_faster(c) and self.evidence.is_checked(c)), None)

    @cached_property
    def open(self) -> list[Candidate]:
        """The challengers that may be worth having, and have not won."""
        return [c for c in self.challengers if c != self.winner and not self.contest(c).is_ruled_out]

    @cached_property
    def conversations(self) -> int:
        """Those that can be sent at all."""
        tight = self.evidence.baseline.measurement.tight_requests if self.evidence.baseline else ()
        too_long = {number for number, turn, room in tight if not turn and room < LEAST_REPLY_TOKENS}
        return self.evidence.question.conversations - len(too_long)

    @cached_property
    def _of_this_run(self) -> list[Launch]:
        launches = self.evidence.launches
        return [each for each in launches if each.is_fresh and each.number >= self.situation.first_number]

    @cached_property
    def pairs_left(self) -> int:
        """A launch of a candidate that proved unsound uses up nothing."""
        timed = [each for each in self._of_this_run if not each.measurement.failure]
        stages = [each.stage for each in timed if each.candidate in self.evidence.usable]
        stages += [request.stage for request in self.situation.in_flight]
        earlier = {each.stage for each in self.evidence.launches if each.number < self.situation.first_number}
        return MOST_PAIRS - len(stages) + len(set(stages) - earlier)

    def setback(self, candidate: Candidate) -> Launch | None:
        """A launch of this run that shows it to be useless to launch the candidate again."""
        own = [launch for launch in self._of_this_run if launch.candidate == candidate]
        failed = [launch for launch in own if launch.measurement.failure]
        # An incumbent that is still sound after a crash has had its one excuse.
        may_recur = (Blame.ACCIDENT,) if candidate == BASELINE else set(Blame) - {Blame.BUDGET, Blame.MACHINE}
        if len(failed) >= _MOST_ACCIDENTS or any(each.measurement.blame not in may_recur for each in failed):
            return failed[-1]
        return own[-1] if own and self.is_unverifiable(candidate) else None

    def is_unverifiable(self, candidate: Candidate) -> bool:
        is_challenger = candidate != self.evidence.current
        return is_challenger and not self.evidence.is_checked(candidate) and self.is_faster(candidate)

    @cached_property
    def nominee(self) -> Candidate | None:
        """The open challenger that the next pair is for."""
        no_gain_is_possible = self.conversations >= FEWEST_CONVERSATIONS
        for candidate in self.challengers:
            if candidate == self.winner:
                break
            contest = self.contest(candidate)
            if contest.is_ruled_out or self._trailed_the_winner(candidate):
                continue
            promising = contest.advantage.value > WORTHWHILE_GAIN or contest.coping == (True, False)
            if self.setback(candidate) or not self._is_worth_a_pair(contest):
                no_gain_is_possible = False
            elif no_gain_is_possible or promising:
                return candidate
        return None

    def _trailed_the_winner(self, candidate: Candidate) -> bool:
        """Another length of the winner's drafter, which leads only since the winner's luck has worn off."""
        winner = self.winner
        if (
            winner is None
            or not (winner.drafter and candidate.drafter)
            or _are_different_drafters(candidate, winner)
        ):
            return False
        own, theirs = (self.evidence.search_gain(each, BASELINE).value for each in (candidate, winner))
        return own <= theirs or self.evidence.search[candidate].status == "pruned"

    def _is_worth_a_pair(self, contest: Contest) -> bool:
        # The user was told that running the command again adds evidence.
        is_new_run = self.pairs_left == MOST_PAIRS and not contest.prompts_limit_it
        return is_new_run or contest.could_settle(max(self.pairs_left, 1))

    def _lacks_evidence(self, answer: Candidate) -> bool:
        """Its speed-up is reported and its output vouched for. A check that failed gets a try each run."""
        evidence = self.evidence
        if answer == BASELINE or not evidence.pairs(answer, BASELINE):
            return answer != BASELINE
        return not evidence.is_checked(answer) and self.pairs_left == MOST_PAIRS

    def _close_rival(self, lead: Candidate) -> Candidate | None:
        scores = self.evidence.scores
        # A small lead needs all of the run's pairs for itself.
        if not self.contest(lead).is_won and scores[lead] <= _CLOSE * scores[self.evidence.current]:
            return None
        return self._close_drafter(lead) or self._close_length(lead)

    def _close_length(self, lead: Candidate) -> Candidate | None:
        """Lengths that were launched one by one may stand in the order of their luck. The best two meet."""
        evidence, scores = self.evidence, self.evidence.scores
        rival = next((c for c in self.challengers if c != lead and c.drafter_key == lead.drafter_key), None)
        if rival is None or evidence.is_swept(rival) or evidence.search[rival].status == "pruned":
            return None
        is_close = scores[rival] > max(scores[lead] / WORTHWHILE_GAIN, scores[evidence.current])
        has_met = any(
            evidence.pairs(lead, c) for c in evidence.usable if c != lead and c.family == lead.family
        )
        return rival if is_close and not has_met and not self.setback(rival) else None

    def _close_drafter(self, lead: Candidate) -> Candidate | None:
        scores = self.evidence.scores
        rival = next((c for c in self.challengers if _are_different_drafters(c, lead)), None)
        if rival is None or self.setback(rival) or self.contest(rival).is_ruled_out:
            return None
        if scores[rival] <= max(scores[lead] / _CLOSE, scores[self.evidence.current]):
            return None
        meeting = self.contest(rival, lead)
        is_settled = meeting.pairs and (meeting.is_ruled_out or len(meeting.pairs) >= _MOST_MEETINGS)
        return None if is_settled else rival

    @cached_property
    def contenders(self) -> list[Candidate]:
        """Who should be launched in the next round, best first. Empty when no round would help."""
        current, lead = self.evidence.current, self.nominee or self.winner
        wanted: set[Candidate] = set()
        if self.nominee is None and self._lacks_evidence(lead or current):
            wanted = {lead or current, BASELINE}
        if lead:
            rival = self._close_rival(lead)
            for candidate in filter(None, [lead, rival]):
                others = {current, BASELINE} - {candidate}
                if unbeaten := {other for other in others if not self.contest(candidate, other).is_won}:
                    wanted |= {candidate, *unbeaten}
            if rival or self.nominee:
                wanted |= {lead, rival or current}
        if any(map(self.setback, wanted)):
            return []
        return [candidate for candidate in self.evidence.ranking if candidate in wanted]


def _are_different_drafters(one: Candidate, other: Candidate) -> bool:
    return bool(one.drafter and other.drafter and one.drafter.checkpoint != other.drafter.checkpoint)
