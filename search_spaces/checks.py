"""Reasons not to launch a draft, from config files alone. Shapes can only disprove a match."""

from collections.abc import Collection, Iterator
from pathlib import Path

from spectune.search_spaces.checkpoint import local_folder
from spectune.search_spaces.configs import Config, at, context_length, count, find, layer_count, yarn_length
from spectune.search_spaces.methods import METHODS
from spectune.search_spaces.names import model_name
from spectune.search_spaces.runner import Speculation, uses_v2
from spectune.search_spaces.runtime import until
from spectune.search_spaces.target import Target


def shape_faults(speculation: Speculation) -> Iterator[str | None]:
    draft, runtime, is_head = speculation.draft, speculation.runtime, METHODS[speculation.method].is_head
    target = runtime.model
    yield _differs("a vocabulary of {}", count(draft, "vocab_size"), count(target, "vocab_size"))
    if is_head:
        yield from _head_faults(draft, target)
    # A head's short context lowers the server's only from 0.33, and vLLM stretches one that has no YaRN.
    stretched = runtime.has(until(32)) or not yarn_length(draft)
    limit = None if is_head and stretched else context_length(draft)
    needed = runtime.max_model_len or context_length(target)
    if limit and needed and limit < needed:
        yield (
            f"its context length of {limit} is shorter than the deployment's {needed}; "
            f"pass --max-model-len {limit} after -- if your traffic fits in that"
        )
    if not is_head:
        yield _uneven_split(speculation)


def _uneven_split(speculation: Speculation) -> str | None:
    """Why a draft model cannot be divided among its GPUs."""
    target_size = speculation.runtime.server_args.get("tensor-parallel-size", 1)
    gpus = speculation.options.get("draft_tensor_parallel_size", target_size)
    heads = count(speculation.draft, "num_attention_heads")
    if not heads or heads % int(gpus) == 0:
        return None
    cure = "; list it in a --space file with draft_tensor_parallel_size: 1" if uses_v2(speculation) else ""
    return f"its {heads} attention heads cannot be divided among {gpus} GPUs{cure}"


def other_target(draft: Config, listed_for: Collection[str], target: Target, *, known: bool) -> str | None:
    """Why a head belongs to another model. `known` says that the target's name identifies it."""
    verifier = at(draft, "speculators_config", "verifier", "name_or_path")
    declared = [str(name) for name in (verifier, *listed_for) if name]
    parents = target.checkpoint.parents.values() if target.checkpoint else ()
    lineage = {model_name(name) for name in (target.name, *parents)}
    if not declared or lineage & {model_name(name) for name in declared}:
        return None
    folder = local_folder(declared[0]) if Path(declared[0]).is_absolute() else None
    if folder and target.revision is None and folder.samefile(target.name):
        return None
    # A folder can hold any model under any name, so it takes more than a name to rule it out.
    architectures = at(draft, "speculators_config", "verifier", "architectures")
    other_family = architectures and architectures != target.config.get("architectures", architectures)
    if not (known or other_family or folder):
        return None
    return (
        f"it was trained for another target, {declared[0]}; "
        "to try it anyway, list it in a --space file with any_target: true"
    )


def _head_faults(draft: Config, target: Config) -> Iterator[str | None]:
    layers = layer_count(target)
    width = count(draft, "backbone_hidden_size", "target_hidden_size", "hidden_size", "dim")
    yield _differs("another target, with a hidden size of {}", width, count(target, "hidden_size", "dim"))
    yield _differs("another target, with {} layers", count(draft, "num_target_layers"), layers)
    # The first kind of id names a layer. The others name a layer's input, and so can go one further.
    for key, past_end in (
        ("target_layer_ids", 0),
        ("aux_hidden_state_layer_ids", 1),
        ("eagle_aux_hidden_state_layer_ids", 1),
    ):
        ids = find(draft, key)
        deepest = max((i for i in ids if isinstance(i, int)), default=0) if isinstance(ids, list) else 0
        if layers and deepest >= layers + past_end:
            yield f"it was made for another target: it reads layer {deepest}, and this model has {layers}"


def _differs(description: str, drafts: int | None, targets: int | None) -> str | None:
    if drafts is None or targets is None or drafts == targets:
        return None
    return f"it was made for {description.format(drafts)}, and this model has {targets}"
