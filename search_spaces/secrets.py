"""Telling a secret from a setting, by its name and value."""

import re
from typing import Any

from spectune.search_spaces.values import leaves

# TOKEN and KEY only at the end: VLLM_MULTI_STREAM_GEMM_TOKEN_THRESHOLD is a setting.
_SECRET_NAME = re.compile(
    r"(^|[_.-])(TOKEN|KEY|PASS)$|SECRET|PASSWORD|PASSWD|CREDENTIAL|API_?KEY|ACCESS_KEY", re.I
)
_PASSWORD_IN_URL = re.compile(r"://[^/@\s]+@")


def is_secret(name: str, value: object) -> bool:
    return bool(_SECRET_NAME.search(name) or _PASSWORD_IN_URL.search(str(value)))


def secrets_in(name: str, value: Any) -> list[str]:
    """The secrets at any depth of a setting. A number is one only as an API key."""
    return [
        str(leaf)
        for key, leaf in leaves(name, value)
        if (isinstance(leaf, str) or key == "api-key") and is_secret(key, leaf)
    ]
