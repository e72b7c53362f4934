import json
import re

HEAVY = {"aiohttp", "numpy", "optuna", "pandas", "plotly", "rich", "scipy", "sqlalchemy"}
HUB_CLIENT = {"huggingface_hub.hf_api", "huggingface_hub.errors", "huggingface_hub.utils"}


def test_a_plan_of_local_folders_imports_nothing_heavy(study):
    study.set_space({"method": "ngram"}, {"draft": study.draft("small")})
    study.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", study.run(verb="plan").stderr, re.MULTILINE))
    assert "spectune.search_spaces.vetting" in imported
    assert imported & (HEAVY | HUB_CLIENT) == set()


def test_a_drafters_settings_are_shown_as_they_would_be_typed(study):
    study.set_space({"method": "ngram", "server_args": {"enforce-eager": True, "hf-overrides": {"a": 1}}})
    assert """with --enforce-eager --hf-overrides '{"a": 1}'""" in study.run(verb="plan").stdout


def test_a_swept_drafter_counts_as_one_launch_and_the_others_say_why_not(study):
    study.set_space({"draft": study.draft("small")}, {"method": "ngram", "lengths": [3]})
    plan = json.loads(study.run("--json", verb="plan").stdout)
    assert [(each["swept"], each["why_not_swept"]) for each in plan["drafters"]] == [
        (True, None),
        (False, "it has only one K"),
    ]
    assert plan["expected_launches"] == {"low": 5, "high": 5}
    text = study.run("--no-sweep", verb="plan").stdout
    assert all(words in text for words in ("not swept: --no-sweep was given", "Expected launches: 5 to 9"))


def test_an_empty_space_expects_no_launch(study):
    study.set_space({"method": "ngram", "lengths": [99]})
    assert "Expected launches: none" in study.run(verb="plan").stdout
