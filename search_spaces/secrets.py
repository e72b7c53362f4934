"""Telling a secret from a setting, by its name and value."""

import re

# TOKEN and KEY only at the end: VLLM_MULTI_STREAM_GEMM_TOKEN_THRESHOLD is a setting.
_SECRET_NAME = re.compile(
    r"(^|[_-])(TOKEN|KEY|PASS)$|SECRET|PASSWORD|PASSWD|CREDENTIAL|API_?KEY|ACCESS_KEY", re.I
)
_PASSWORD_IN_URL = re.compile(r"://[^/@\s]+@")


def is_secret(name: str, value: object) -> bool:
    return bool(_SECRET_NAME.search(name) or _PASSWORD_IN_URL.search(str(value)))
