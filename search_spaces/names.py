"""What a repository's name says: which model it is a copy of, a draft for, or a sibling of."""

import re

_QUANTISATION = re.compile(
    r"[-_.](?:(?:mx|nv)?fp\d+(?:a16)?|bf16|int\d|w\d+a\d+|w-mxfp4-a|[48]bit"
    r"|awq|gptq|bnb|quark|ptpc|qat(?:-mobile)?|ct|quantized|dynamic|block|kv)$"
)
_DRAFT_WORD = r"eagle(?:3(?:\.\d)?)?|dflash2?|dspark|dspine|lilicorr|speculator|assistant"
_DRAFT_DETAIL = r"b\d+|block\d+|ttt\d+|mla|gqa"
_SIZE = re.compile(r"(?<=-)(?:\d+b-a)?(\d+(?:\.\d+)?)([mb])(?=-|$)")


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])")


def model_name(name: str) -> str:
    """The same for a model, its mirrors, its quantised copies and a folder named after any of them."""
    cached = re.search(r"models--[^/]+?--([^/]+)/snapshots/", name)
    short = (cached[1] if cached else name.rstrip("/").rpartition("/")[2]).lower().removeprefix("meta-")
    while match := _QUANTISATION.search(short):
        short = short[: match.start()]
    return short


def publisher(repository: str) -> str:
    return repository.partition("/")[0]


def looks_like_draft(repository: str) -> bool:
    return bool(_words(_DRAFT_WORD).search(repository.rpartition("/")[2].lower()))


def is_named_for(draft: str, target: str) -> bool:
    """Whether the draft's name is the target's plus words that describe a draft, and nothing else."""
    rest = _words(f"{_DRAFT_WORD}|{_DRAFT_DETAIL}").sub("", draft.rpartition("/")[2].lower())
    same_words = re.split(r"[-_.]+", rest.strip("-_.")) == re.split(r"[-_.]+", model_name(target))
    return same_words and looks_like_draft(draft)


def family_and_size(name: str) -> tuple[str, float] | None:
    """The name without its size, and the active parameters in billions: ("qwen3-*", 3) for Qwen3-30B-A3B."""
    short = model_name(name)
    match = _SIZE.search(short)
    if match is None:
        return None
    return f"{short[: match.start()]}*{short[match.end() :]}", float(match[1]) / (
        1000 if match[2] == "m" else 1
    )
