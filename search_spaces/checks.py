"""Reasons not to launch a draft, from config files alone. Shapes can only disprove a match."""

from collections.abc import Collection, Iterator
from pathlib import Path

from spectune.search_spaces.checkpoint import local_folder
from spectune.search_spaces.configs import (
    DRAFT_KINDS,
    MTP_FAMILIES,
    Config,
    at,
    count,
    draft_kind,
    embeds_dspark,
    find,
    is_kind,
    layer_count,
    mtp_layers,
)
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.methods import BLOCK_REJECTION_SINCE, METHODS, OPTIONS, Options
from spectune.search_spaces.names import model_name
from spectune.search_spaces.runtime import NEWEST, Runtime
from spectune.search_spaces.target import Target

NO_BUILT_IN_HEAD = "the model's config declares no such head; name a separate one with --draft"


def runtime_faults(method: str, options: Options, runtime: Runtime) -> Iterator[str | None]:
    if METHODS[method].needs_gpu and not runtime.on_gpu:
        yield f"vLLM does not run {method} on a CPU"
    yield runtime.lacks(method, METHODS[method].since)
    yield from (runtime.lacks(key, OPTIONS[key]) for key in options)
    if options.get("rejection_sample_method") == "block":
        yield runtime.lacks("block rejection", BLOCK_REJECTION_SINCE)
    target_size = str(runtime.server_args.get("tensor-parallel-size", 1))
    allowed = {target_size} if method == "draft_model" and not runtime.uses_runner_v2 else {"1", target_size}
    if str(options.get("draft_tensor_parallel_size", target_size)) not in allowed:
        yield f"draft_tensor_parallel_size must be {' or '.join(sorted(allowed))} in this deployment"


def draft_faults(method: str, draft: Config, target: Config, runtime: Runtime) -> Iterator[str | None]:
    if kind := draft_kind(draft):
        yield runtime.lacks(f"a {kind} draft", DRAFT_KINDS[kind][1])
    yield _differs("a vocabulary of {}", count(draft, "vocab_size"), count(target, "vocab_size"))
    if METHODS[method].is_head:
        yield from _head_faults(draft, target)
    # A head's short context lowers the server's only from 0.33, and vLLM stretches one that has no YaRN.
    stretched = runtime.release < (0, 33) or not _yarn_length(draft)
    limit = None if METHODS[method].is_head and stretched else _context_length(draft)
    needed = runtime.max_model_len or _context_length(target)
    if limit and needed and limit < needed:
        yield (
            f"its context length of {limit} is shorter than the deployment's {needed}; "
            f"pass --max-model-len {limit} after -- if your traffic fits in that"
        )


def uneven_split(draft: Config, options: Options, runtime: Runtime) -> str | None:
    """Why a draft model cannot be divided among its GPUs."""
    gpus = options.get("draft_tensor_parallel_size", runtime.server_args.get("tensor-parallel-size", 1))
    heads = count(draft, "num_attention_heads")
    if not heads or heads % int(gpus) == 0:
        return None
    cure = "; list it in a --space file with draft_tensor_parallel_size: 1" if runtime.uses_runner_v2 else ""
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


def no_built_in_head(method: str, target: Config) -> str | None:
    if method == "dspark":
        return None if embeds_dspark(target) else NO_BUILT_IN_HEAD
    if embeds_dspark(target):
        return "the model's built-in head is a DSpark one"
    return None if mtp_layers(target) else NO_BUILT_IN_HEAD


def native_mtp_doubt(target: Target, runtime: Runtime) -> str | None:
    """Why a declared MTP head will probably not load."""
    types = [str(name) for name in (target.config.get("model_type"), find(target.config, "model_type"))]
    if is_kind(target.config, "MiMo"):  # vLLM knows this family by its architecture.
        types.append("mimo")
    since = next((MTP_FAMILIES[name] for name in types if name in MTP_FAMILIES), None)
    if since is None and runtime.release <= NEWEST and not count(target.config, "num_mtp_layers"):
        return f"vLLM is not known to run the MTP head of {types[0]} models"
    return (since and runtime.lacks(f"MTP for {types[0]}", since)) or _missing_mtp_weights(target)


def _missing_mtp_weights(target: Target) -> str | None:
    # Quantised copies often drop the head and keep its line in the config.
    try:
        index = target.checkpoint.read_json("model.safetensors.index.json") if target.checkpoint else {}
    except SpaceError:
        return None
    tensors = index.get("weight_map")
    signs = ("mtp", "nextn", f"layers.{layer_count(target.config)}.")
    if not tensors or any(sign in name.lower() for name in tensors for sign in signs):
        return None
    return "the config declares an MTP head, but the checkpoint's index lists no weights for it"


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


def _context_length(config: Config) -> int | None:
    return _yarn_length(config) or count(config, "max_position_embeddings")


def _yarn_length(config: Config) -> int | None:
    rope = find(config, "rope_parameters", "rope_scaling")
    if not isinstance(rope, dict) or "yarn" not in str(rope.get("rope_type", rope.get("type"))):
        return None
    original, factor = count(rope, "original_max_position_embeddings"), rope.get("factor")
    return int(original * factor) if original and isinstance(factor, int | float) else None
