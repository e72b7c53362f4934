import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.engine.log_lines import hide_secrets
from spectune.engine.secret_references import Withholder, revealed
from spectune.search_spaces.secrets import masked, secrets_in, secrets_in_environment

#: Settings with HUSH where a secret goes.
HOLDERS = [
    ("HF_TOKEN", "HUSH"),
    ("AZURE_STORAGE_SAS_TOKEN", "HUSH"),
    ("AZURE_STORAGE_CONNECTION_STRING", "AccountName=me;AccountKey=HUSH;EndpointSuffix=net"),
    ("OTEL_EXPORTER_OTLP_HEADERS", "tenant=a,x-api-key=HUSH,zone=b"),
    ("OTEL_EXPORTER_OTLP_HEADERS", "x-honeycomb-team=HUSH,x-honeycomb-dataset=a"),
    ("GH_TOKEN_RO", "HUSH"),
    ("HUGGINGFACE_HUB_TOKEN_READ", "HUSH"),
    ("extra", {"store": {"pwd": "HUSH"}}),
    ("extra", "UID=me;PWD=HUSH"),
    ("extra", {"auth": {"host": "redis.local", "port": 6379, "user": "bob", "password": "HUSH"}}),
    ("HTTPS_PROXY", "http://me:HUSH@proxy:3128"),
    ("endpoint", "https://HUSH@host/v1"),
    ("endpoint", "https://host/v1?region=eu&access_token=HUSH&n=1"),
    ("endpoint", "https://host/v1?X-Amz-Signature=HUSH"),
    ("endpoint", "https://host/v1?code=HUSH"),
    ("extra", {"accessToken": "HUSH", "size": 2}),
    ("extra", {"a": [{"clientSecret": "HUSH"}]}),
    ("extra", {"headers": {"Authorization": "HUSH", "Accept": "text/plain"}}),
    ("extra", {"headers": {"X-Custom": "Bearer HUSH"}}),
    ("extra", {"headers": ["Cookie: HUSH", "Accept: text/plain"]}),
    ("extra", {"headers": [["X-Auth-Token", "HUSH"]]}),
    ("extra", {"headers": [{"name": "X-Api-Key", "value": "HUSH"}]}),
    ("extra", {"credentials": {"type": "basic", "login": "HUSH"}}),
    ("extra", '{"nested": {"password": "HUSH"}, "size": 2}'),
    ("", 'export HF_TOKEN="HUSH"; exec vllm "$@"'),
    ("", "wrapper --password HUSH --cpus 2"),
]


def holding(value, secret):
    return json.loads(json.dumps(value).replace("HUSH", secret))


@pytest.mark.parametrize(("name", "value"), HOLDERS)
@settings(derandomize=True, max_examples=8)
@given(secret=st.from_regex(r"[A-Z][A-Za-z0-9_.~+-]{7,20}", fullmatch=True))
def test_only_the_secret_is_withheld_and_it_can_be_put_back(name, value, secret):
    setting, withholder = holding(value, secret), Withholder([])
    assert secrets_in(name, setting) == [secret]
    assert masked(name, setting) == holding(value, "[secret]")
    assert revealed(withholder.setting(name, setting), withholder.secrets) == setting


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "end") for name in ("eos_token", "bos_token", "padToken", "think_end_token", "cache_key")),
        ("hf-overrides", {"tool_token": "<|tool|>", "num_experts_per_token": 8, "blank_token": 151643}),
        ("compilation-config", {"pass_config": {"x_pass": True}, "post_grad_custom_post_pass": "my.fn"}),
        ("chat-template", "{% set key='role' %}{{ eos_token }}"),
        ("ssl-keyfile", "/etc/tls.key"),
        ("endpoint", "https://host/v1?region=eu&max_tokens=9"),
        ("VLLM_MULTI_STREAM_GEMM_TOKEN_THRESHOLD", "4096"),
        ("PYTORCH_HIP_ALLOC_CONF", "expandable_segments:True"),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__),
        ("PWD", "/home/me"),
        ("HF_TOKEN_PATH", "/run/token"),
        ("allowed-headers", ["Authorization", "Content-Type"]),
        ("allowed-headers", '["X-Api-Key", "Content-Type"]'),
        ("endpoint", "http://host:8000/models/a@main"),
        ("endpoint", "http://[::1]:8000/models/a@main"),
        ("", 'HF_TOKEN=$MINE exec vllm "$@"'),
    ],
)
def test_a_setting_is_no_secret(name, value):
    assert secrets_in(name, value) == []


def test_a_urls_password_may_hold_a_slash():
    assert masked("url", "redis://:pa/ss@host:1/0") == "redis://:[secret]@host:1/0"


def test_a_known_secret_is_found_under_any_name():
    withholder = Withholder(["of-the-environment"])
    assert withholder.setting("url", "https://host/of-the-environment/v1") == "https://host/${SECRET_URL}/v1"


def test_secrets_of_one_name_get_a_variable_each():
    withholder = Withholder([])
    withholder.setting("stores", [{"password": "first"}, {"password": "second"}])
    assert withholder.secrets == {"SECRET_STORES_PASSWORD": "first", "SECRET_STORES_PASSWORD_2": "second"}


def test_a_log_loses_the_environments_secrets_and_nothing_else():
    env = {
        "https_proxy": "http://me:p%40ssword@proxy",
        "MY_AUTHORIZATION": "Bearer abcdefgh",
        "LONG_TOKEN": "abcdefgh-and-more",
        "TLS_PRIVATE_KEY": "first-line\nsecond-line",
        "USE_SECRET": "1",
        "HOME": "/home/me",
    }
    line = "1 /home/me p@ssword abcdefgh abcdefgh-and-more second-line"
    assert hide_secrets(line, secrets_in_environment(env)[::-1]) == "1 /home/me" + " [secret]" * 4
