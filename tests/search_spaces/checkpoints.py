"""Model-written configs in the publishers' layouts. The shapes are made up; none is a copy."""

from dataclasses import replace

from spectune.search_spaces.discovery import build_space
from spectune.search_spaces.runtime import Runtime
from spectune.search_spaces.target import inspect_target

SHAPE = {"vocab_size": 1000, "hidden_size": 64, "num_hidden_layers": 32, "max_position_embeddings": 4096}
ROCM = Runtime("0.36.0+rocm720", "rocm", "gfx942", greedy=True)


def model(**changes):
    return {"architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3", **SHAPE, **changes}


def multimodal(model_type, **text):
    return {"model_type": model_type, "vision_config": {}, "text_config": SHAPE | text}


def speculator(kind, target, **changes):
    return {
        "speculators_model_type": kind,
        "draft_vocab_size": 500,
        "transformer_layer_config": SHAPE | {"num_hidden_layers": 1},
        "speculators_config": {
            "verifier": {"name_or_path": target},
            "proposal_methods": [{"speculative_tokens": 3}],
        },
        **changes,
    }


def eagle3(**changes):
    return model(**{"architectures": ["LlamaForCausalLMEagle3"], "num_hidden_layers": 1, **changes})


def dflash(**changes):
    head = {"architectures": ["DFlashDraftModel"], "block_size": 16, "num_target_layers": 32}
    return model(**head | {"num_hidden_layers": 5, "dflash_config": {"target_layer_ids": [1, 31]}} | changes)


def dspark(**changes):
    return model(**{"architectures": ["Qwen3DSparkModel"], "block_size": 7, "markov_rank": 8, **changes})


def assistant(**changes):
    text = SHAPE | {"hidden_size": 16, "num_hidden_layers": 4}
    return {"model_type": "gemma4_assistant", "backbone_hidden_size": 64, "text_config": text, **changes}


def space_for(name, runtime=ROCM, **choices):
    return build_space(inspect_target(str(name)), runtime, **choices)


def on(version, platform="rocm", **changes):
    return replace(ROCM, vllm_version=version, platform=platform, **changes)


def offered(space):
    return {(drafter.method, drafter.draft) for drafter in space.drafters}


def reason(space, name):
    """Why a draft, or a method without one, was left out."""
    (found,) = (skipped.reason for skipped in space.skipped if (skipped.draft or skipped.method) == name)
    return found
