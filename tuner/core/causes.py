"""Why a launch can go wrong: whose fault it is, what follows, and what the user is told."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class Blame(Enum):
    #: Nothing is held against the candidate, and it may be launched again.
    ACCIDENT = auto()
    #: Later launches would fail too, so the run ends. Nothing is held against the candidate.
    MACHINE = auto()
    #: The time ran out. The launch is not stored.
    BUDGET = auto()
    #: This candidate is out. Its drafter may work at a shorter length.
    LENGTH = auto()
    #: This candidate is out, and its drafter gets no more launches in the search.
    DRAFTER = auto()
    #: The drafter spoiled replies, so it is never exported, at any length.
    OUTPUT = auto()

    @property
    def is_candidates(self) -> bool:
        return self in (Blame.LENGTH, Blame.DRAFTER, Blame.OUTPUT)


class Cause(StrEnum):
    """Studies store the values."""

    PORT_TAKEN = auto()
    WORKER_LOST = auto()
    NODE_LOST = auto()
    STALE_LOCK = auto()
    DISK_FULL = auto()
    OPEN_FILE_LIMIT = auto()
    NO_METRICS = auto()
    MACHINE_ERROR = auto()
    OWN_ERROR = auto()
    OUT_OF_TIME = auto()
    CRASH_AT_START = auto()
    CRASH_UNDER_LOAD = auto()
    STALLED = auto()
    OUT_OF_MEMORY = auto()
    UNSUPPORTED = auto()
    OVERLOADED = auto()
    PROMPTS_TOO_LONG = auto()
    START_TIMEOUT = auto()
    MISSING_PACKAGE = auto()
    BROKEN_LIBRARY = auto()
    MISSING_CHECKPOINT = auto()
    SHORT_CONTEXT = auto()
    NO_DRAFTS = auto()
    NEVER_ACCEPTED = auto()
    FAILED_REQUESTS = auto()
    WRONG_OUTPUT = auto()
    LOOPING = auto()
    BROKEN_STRUCTURE = auto()


@dataclass(frozen=True)
class Handling:
    blame: Blame
    heading: str
    #: The next step, unless the kind of crash has its own.
    advice: str


_OTHER_STACK = "Try another attention backend or vLLM version."
CAUSES = {
    Cause.PORT_TAKEN: Handling(
        Blame.ACCIDENT,
        "The port was taken",
        "Stop whatever is claiming local ports, then run the same command again.",
    ),
    Cause.WORKER_LOST: Handling(
        Blame.ACCIDENT, "The trial was killed", "Check the machine's memory, then run the same command again."
    ),
    Cause.NODE_LOST: Handling(
        Blame.ACCIDENT, "The Ray node was lost", "Nothing is held against the candidate."
    ),
    Cause.STALE_LOCK: Handling(
        Blame.MACHINE,
        "AITER waits for a build that is not running",
        "Delete that file, unless another machine is building there, and run the same command again.",
    ),
    Cause.DISK_FULL: Handling(
        Blame.MACHINE, "No space is left", "Free some on that disk, then run the same command again."
    ),
    Cause.OPEN_FILE_LIMIT: Handling(
        Blame.MACHINE,
        "The open-file limit was reached",
        "Each stream takes a file. Raise the limit (ulimit -n), then run the same command again.",
    ),
    Cause.NO_METRICS: Handling(
        Blame.MACHINE,
        "The server's counters cannot be read",
        "Check that nothing in --vllm turns off or hides vLLM's statistics, then run the same command again.",
    ),
    Cause.MACHINE_ERROR: Handling(
        Blame.MACHINE, "The system refused an operation", "Mend that, then run the same command again."
    ),
    Cause.OWN_ERROR: Handling(
        Blame.MACHINE,
        "spectune itself failed",
        "Run the same command again. If it recurs, report it with the end of the log.",
    ),
    Cause.OUT_OF_TIME: Handling(Blame.BUDGET, "It was stopped", "Run the same command again to go on."),
    Cause.CRASH_AT_START: Handling(
        Blame.LENGTH, "The server crashed at start", "Its log has the full trace."
    ),
    Cause.CRASH_UNDER_LOAD: Handling(Blame.LENGTH, "The server crashed under load", _OTHER_STACK),
    Cause.STALLED: Handling(
        Blame.LENGTH, "A stream stalled", "If requests really wait that long, raise --stall-timeout."
    ),
    Cause.OUT_OF_MEMORY: Handling(
        Blame.LENGTH, "Out of memory", "Lower --max-model-len or --max-num-seqs, after `--`."
    ),
    Cause.UNSUPPORTED: Handling(
        Blame.LENGTH, "vLLM refused the settings", "Check them against `vllm serve --help`."
    ),
    Cause.OVERLOADED: Handling(Blame.LENGTH, "The server was overloaded", "Lower --request-rate."),
    Cause.PROMPTS_TOO_LONG: Handling(
        Blame.LENGTH, "The prompts are too long", "Raise --max-model-len, after `--`."
    ),
    Cause.START_TIMEOUT: Handling(
        Blame.DRAFTER, "The server hung at start", "If it was still loading, raise --start-timeout."
    ),
    Cause.MISSING_PACKAGE: Handling(
        Blame.DRAFTER, "A package is missing", "Install it beside vLLM, then use --retry-failed."
    ),
    Cause.BROKEN_LIBRARY: Handling(
        Blame.DRAFTER,
        "A library does not load",
        "Install versions of vLLM, PyTorch and that library that were built for each other.",
    ),
    Cause.MISSING_CHECKPOINT: Handling(
        Blame.DRAFTER,
        "A checkpoint cannot be read",
        "Check its name, and for a gated one that HF_TOKEN has access. Then use --retry-failed.",
    ),
    Cause.SHORT_CONTEXT: Handling(
        Blame.DRAFTER,
        "The context limit shrank",
        "If the shorter one will do, set --max-model-len after `--`.",
    ),
    Cause.NO_DRAFTS: Handling(
        Blame.DRAFTER, "Nothing was drafted", "The method does not suit this traffic or this vLLM."
    ),
    Cause.NEVER_ACCEPTED: Handling(
        Blame.DRAFTER, "Drafts are never accepted", "Check that the draft was trained for this target."
    ),
    Cause.FAILED_REQUESTS: Handling(
        Blame.OUTPUT, "A request failed", "Check that the server's settings allow what the requests ask."
    ),
    Cause.WRONG_OUTPUT: Handling(Blame.OUTPUT, "The output is wrong", _OTHER_STACK),
    Cause.LOOPING: Handling(Blame.OUTPUT, "Replies loop", _OTHER_STACK),
    Cause.BROKEN_STRUCTURE: Handling(Blame.OUTPUT, "Structured output is broken", _OTHER_STACK),
}
