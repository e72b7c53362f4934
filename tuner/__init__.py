"""Find the fastest speculative-decoding config for a vLLM model on your own traffic."""

import time
from typing import TYPE_CHECKING, Any

from spectune.errors import InputError, NoAnswerError, as_input_errors

if TYPE_CHECKING:
    from spectune.output.result import Result

__all__ = ["InputError", "NoAnswerError", "optimize"]


def optimize(model: str, *, quiet: bool = False, **options: Any) -> "Result":
    """Run `spectune optimize`, and return what it writes to result.json.

    Options are the command's, with underscores: `max_tokens=256`, `concurrency=[1, 8]`, `budget="2h"`.
    `server_args` lists the arguments that follow `--`. Progress goes to standard error unless `quiet`.

    Raises:
        InputError: An option, a file or the machine's state is wrong.
        NoAnswerError: Not even the baseline could be measured.
    """
    began = time.monotonic()
    # Imported here so that `spectune --help` does not wait for Optuna.
    from rich.console import Console

    from spectune.planning.options import read_options

    with as_input_errors():
        checked = read_options(model=model, **options)
        from spectune.running.session import run

        return run(checked, Console(stderr=True, quiet=quiet), began)
