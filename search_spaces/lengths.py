"""The proposal lengths that a checkpoint allows."""

from collections.abc import Sequence
from dataclasses import dataclass

from spectune.search_spaces.built_in import model_type, mtp_layers
from spectune.search_spaces.configs import Config, at, count, find, is_kind, section
from spectune.search_spaces.runner import Speculation
from spectune.search_spaces.runtime import Runtime, between, since, until

LONGEST = 64
_ANY = range(1, LONGEST + 1)
# In AMD's sweeps, drafting token by token had stopped paying by here.
_SEQUENTIAL = range(1, 9)
# One pass drafts them all. vLLM's example of PARD has K=12.
_PARALLEL = range(1, 17)
_LONGEST_SPARE = 32


@dataclass(frozen=True)
class Lengths:
    #: Tried unless a space file lists others.
    searched: Sequence[int]
    legal: Sequence[int] = _ANY
    #: What makes a length legal, in words for the user.
    rule: str = f"K is at most {LONGEST}"

    @property
    def spare(self) -> list[int]:
        return [length for length in self.legal if max(self.searched) < length <= _LONGEST_SPARE]


def lookup_lengths(_: Speculation) -> Lengths:
    return Lengths(range(1, 13))


def sequential_lengths(speculation: Speculation) -> Lengths:
    return Lengths(_PARALLEL if speculation.options.get("parallel_drafting") else _SEQUENTIAL)


def mtp_lengths(speculation: Speculation) -> Lengths:
    config = speculation.head
    if model_type(config).startswith("inkling") and speculation.runtime.has(between(26, 27)):
        return _exactly(1)
    return _in_rounds_of(mtp_layers(config), Lengths(_SEQUENTIAL))


def dflash_lengths(speculation: Speculation) -> Lengths:
    config = speculation.draft
    trained = trained_length(config, anchor_drafts=False)
    if trained is None:
        return Lengths(_SEQUENTIAL)
    return _exactly(trained) if is_kind(config, "DSpine") else _up_to(trained)


def dspark_lengths(speculation: Speculation) -> Lengths:
    config, runtime = speculation.head, speculation.runtime
    if model_type(config).startswith("inkling2"):
        block = count(section(config, "mtp_config"), "block_size") or 8
        longest = min(max(block - 1, 1), LONGEST)
        takes_fewer = runtime.platform == "rocm" and runtime.has(since(36))
        return _up_to(longest) if takes_fewer else _exactly(longest)
    trained = trained_length(config, anchor_drafts="speculators_config" not in config)
    if trained and is_kind(config, "Qwen3OmniDSpark"):
        return _exactly(trained)
    if trained and is_kind(config, "CohereDSpark"):
        return _up_to(trained)
    floor = count(config, "dspark_block_size")
    if floor and runtime.has(between(26, 27)):
        rule = f"vLLM {runtime.vllm_version} takes no K under dspark_block_size, {floor}"
        lengths = Lengths([floor], range(floor, LONGEST + 1), rule)
    else:  # Longer is legal, but was slower on every workload of AMD's sweep.
        lengths = Lengths(range(1, trained + 1) if trained else _SEQUENTIAL)
    return _in_rounds_of(_dspark_round(config, runtime), lengths)


def _dspark_round(config: Config, runtime: Runtime) -> int:
    """Until 0.30, vLLM holds some DSpark heads to the rule that it has for MTP layers."""
    if not runtime.has(until(30)):
        return 1
    if is_kind(config, "Gemma4DSpark") or model_type(config) == "deepseek_v41":
        return count(config, "dspark_block_size", "block_size") or 1
    return mtp_layers(config) if model_type(config) == "deepseek_v4" else 1


def _in_rounds_of(size: int, lengths: Lengths) -> Lengths:
    if size <= 1:
        return lengths
    legal = [length for length in lengths.legal if length <= size or length % size == 0]
    searched = [length for length in legal if length in lengths.searched] or legal[:1]
    rule = f"this head takes K up to {size}, or a multiple of it"
    return Lengths(searched, legal, rule if lengths.legal == _ANY else f"{lengths.rule}, and {rule}")


def trained_length(config: Config, *, anchor_drafts: bool) -> int | None:
    """How many tokens a block holds. Its first position, the anchor, drafts one only in some checkpoints."""
    block = count(config, "dspark_block_size", "block_size")
    if block is None:
        depth = count(section(config, "mtp_config", "mtp"), "depth")  # Mistral's word for it.
        return min(depth, LONGEST) if depth else declared_length(config)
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
