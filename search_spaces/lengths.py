"""The proposal lengths that a checkpoint allows."""

from collections.abc import Sequence
from dataclasses import dataclass

from spectune.search_spaces.configs import Config, at, count, find, is_kind, mtp_layers

LONGEST = 64
_ANY = range(1, LONGEST + 1)
# In AMD's sweeps, drafting token by token had stopped paying by here.
_SEQUENTIAL = range(1, 9)


@dataclass(frozen=True)
class Lengths:
    #: Tried unless a space file lists others.
    searched: Sequence[int]
    legal: Sequence[int] = _ANY
    #: What makes a length legal, in words for the user.
    rule: str = f"K is at most {LONGEST}"


def lookup_lengths(_: Config) -> Lengths:
    return Lengths(range(1, 13))


def sequential_lengths(_: Config) -> Lengths:
    return Lengths(_SEQUENTIAL)


def mtp_lengths(config: Config) -> Lengths:
    layers = mtp_layers(config)
    if layers <= 1:
        return sequential_lengths(config)
    legal = [length for length in _ANY if length <= layers or length % layers == 0]
    searched = [length for length in legal if length in _SEQUENTIAL]
    return Lengths(searched, legal, f"a head of {layers} layers takes K up to {layers}, or a multiple of it")


def dflash_lengths(config: Config) -> Lengths:
    trained = trained_length(config, anchor_drafts=False)
    if trained is None:
        return sequential_lengths(config)
    return _exactly(trained) if is_kind(config, "DSpine") else _up_to(trained)


def dspark_lengths(config: Config) -> Lengths:
    trained = trained_length(config, anchor_drafts="speculators_config" not in config)
    if trained is None:
        return sequential_lengths(config)
    if is_kind(config, "Qwen3OmniDSpark"):
        return _exactly(trained)
    if is_kind(config, "CohereDSpark"):
        return _up_to(trained)
    # Longer is legal, but was slower on every workload of AMD's sweep.
    return Lengths(range(1, trained + 1))


def trained_length(config: Config, *, anchor_drafts: bool) -> int | None:
    """How many tokens a block holds. Its first position, the anchor, drafts one only in some checkpoints."""
    block = count(config, "dspark_block_size", "block_size")
    if block is None:
        return declared_length(config)
    stated = find(config, "sample_from_anchor")
    trained = block if (anchor_drafts if stated is None else stated) else block - 1
    return min(max(trained, 1), LONGEST)


def declared_length(config: Config) -> int | None:
    length = at(config, "speculators_config", "proposal_methods", 0, "speculative_tokens")
    return length if length in _ANY else None


def _up_to(trained: int) -> Lengths:
    return Lengths(range(1, trained + 1), range(1, trained + 1), f"its block holds at most K={trained}")


def _exactly(trained: int) -> Lengths:
    return Lengths([trained], [trained], f"it runs only at K={trained}")
