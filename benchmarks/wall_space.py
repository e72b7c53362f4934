"""The model and the configs on which tuners are timed."""

import argparse
from typing import Any

import harness

from spectune.core.candidate import BASELINE, Candidate
from spectune.search_spaces.drafter import Drafter

LOOKUP = {"prompt_lookup_min": 2, "prompt_lookup_max": 4}


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = harness.parser_for(description)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--draft", default=harness.SMALL_MODEL)
    parser.add_argument("--lengths", type=int, nargs="+", default=list(range(1, 8)), metavar="K")
    parser.add_argument("--tokens", type=int, default=48, help="output limit")
    return parser


def read_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    options = parser.parse_args()
    options.model, options.draft = harness.local_folder(options.model), harness.local_folder(options.draft)
    return options


def candidates(options: argparse.Namespace) -> list[Candidate]:
    """The baseline, then ngram and the draft model at each length."""
    drafters = [Drafter("ngram", options=LOOKUP), Drafter("draft_model", options.draft)]
    return [BASELINE, *(Candidate(drafter, length) for drafter in drafters for length in options.lengths)]


def name_of(speculative: dict[str, Any] | None) -> str:
    return f"{speculative['method']} K={speculative['num_speculative_tokens']}" if speculative else "baseline"
