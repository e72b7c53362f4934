"""What a study is asked: the part of a plan that decisions depend on."""

from collections.abc import Callable
from dataclasses import dataclass

from spectune.core.candidate import Candidate
from spectune.core.goal import Goal
from spectune.decide.judging import SamplingClients
from spectune.planning.plan import Plan
from spectune.profiles.profile import Load
from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.schedule import supports_schedule
from spectune.trial.transcripts import has_media

#: Release 0.1.0 scored a prompt whole up to 3,584 tokens.
_SHORT_CHARACTERS = 7000


@dataclass(frozen=True)
class Question:
    drafters: tuple[Drafter, ...]
    loads: tuple[Load, ...]
    #: How many distinct conversations the profile has, and how many of them are kept for confirmation.
    conversations: int
    fresh_conversations: int
    goal: Goal
    incumbent: Candidate | None = None
    sampler: str = "guided"
    sampling: SamplingClients = "in the traffic"
    #: The drafters whose K can follow the batch size.
    schedulable: tuple[Drafter, ...] = ()
    #: Whether the output check of release 0.1.0 covered this traffic.
    trusts_old_check: bool = False
    #: A folder can hold launches from a space that the user has since narrowed.
    allows: Callable[[Candidate], bool] = lambda _: True
    may_sweep: Callable[[Drafter], bool] = lambda _: False

    def pools_acceptance(self, candidate: Candidate) -> bool:
        """Means give no percentiles and no queues, and a schedule drafts differently at each load."""
        needs_whole_requests = self.goal.limits or any(load.request_rate for load in self.loads)
        return not needs_whole_requests and not candidate.is_schedule


def question_of(plan: Plan) -> Question:
    return Question(
        plan.space.drafters,
        plan.loads,
        len(plan.profile.conversations),
        len({number for pool in plan.pools.confirmation for number in pool}),
        plan.goal,
        plan.incumbent,
        plan.options.sampler,
        "none" if plan.options.greedy_only else "possible" if plan.runtime.greedy else "in the traffic",
        tuple(drafter for drafter in plan.space.drafters if supports_schedule(drafter, plan.runtime)),
        plan.runtime.greedy and _has_only_short_text(plan),
        plan.allows,
        lambda drafter: plan.why_no_sweep(drafter) is None,
    )


def _has_only_short_text(plan: Plan) -> bool:
    requests = (conversation[-1] for conversation in plan.profile.conversations)
    return not any(has_media(each) or len(str(each)) > _SHORT_CHARACTERS for each in requests)
