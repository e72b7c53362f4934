"""What a sweep brings back: the steps of one server that took turns through several proposal lengths."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Slice:
    """Sums over neighbouring steps at one length, either all with a prefill in them or all without."""

    length: int
    steps: int
    ms: float
    #: Requests that were decoding, and those of them that had a draft.
    decoding: int
    drafted: int
    prefill_tokens: int = 0


@dataclass(frozen=True, slots=True)
class ReplyDrafts:
    conversation: int
    turn: int
    #: Delivered after the first.
    tokens: int
    #: For each step at a length above 0: that length, the tokens accepted, and whether there was a draft.
    lengths: tuple[int, ...] = ()
    accepted: tuple[int, ...] = ()
    drafted: tuple[bool, ...] = ()


@dataclass(frozen=True)
class SweptLoad:
    streams: int
    slices: tuple[Slice, ...]
    #: One for each timed request.
    replies: tuple[ReplyDrafts, ...] = ()


@dataclass(frozen=True)
class Sweep:
    lengths: tuple[int, ...]
    #: One for each run of the measurement.
    loads: tuple[SweptLoad, ...] = ()
    burst: tuple[ReplyDrafts, ...] = ()
    #: Batch sizes between two loads, measured to find where the best length changes.
    between: tuple[SweptLoad, ...] = ()
    #: The trial number of each length, given when the launch is stored.
    numbers: tuple[int, ...] = ()

    @property
    def replies(self) -> list[ReplyDrafts]:
        return [*(reply for load in self.loads for reply in load.replies), *self.burst]
