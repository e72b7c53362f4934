"""Run by vLLM's own Python: parses each `--config` file given, and prints what vLLM made of it."""

import dataclasses
import json
import sys

from pydantic import TypeAdapter
from vllm.config import SpeculativeConfig
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.attention.backends.registry import AttentionBackendEnum

FIELDS = {field.name: field.type for field in dataclasses.fields(SpeculativeConfig)}


def parse(parser, path):
    config = parser.parse_args(["serve", "--config", path]).speculative_config
    # The parser takes any JSON here, and a whole SpeculativeConfig needs the checkpoints.
    for key, value in config.items():
        if key == "attention_backend":
            AttentionBackendEnum[value.upper()]
        else:
            TypeAdapter(FIELDS[key]).validate_python(value)
    return config


def main():
    parser = FlexibleArgumentParser()
    ServeSubcommand().subparser_init(parser.add_subparsers(dest="subparser"))
    results = []
    for path in sys.argv[1:]:
        try:
            results.append(parse(parser, path))
        except (Exception, SystemExit) as error:
            results.append(f"refused: {error!r}")
    print(json.dumps(results))


main()
