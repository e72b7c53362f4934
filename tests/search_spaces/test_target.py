import pytest

from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.target import inspect_target
from tests.search_spaces import checkpoints as c
from tests.tiny_checkpoints import write_config


def test_a_repository_resolves_to_its_commit_and_reads_the_same_offline(hub):
    commit = hub.add("a/model", c.model(), {"generation_config.json": b'{"min_p": 0.1}'}).commit
    online = inspect_target("a/model")
    hub.stop()
    for target in (online, inspect_target("a/model"), inspect_target("a/model", commit)):
        assert (target.revision, target.fingerprint) == (commit, commit)
        assert (target.config, target.generation_config) == (c.model(), {"min_p": 0.1})
    with pytest.raises(SpaceError, match="not in the local cache, and the Hub cannot be reached"):
        inspect_target("a/other")


def test_the_fingerprint_of_a_folder_follows_its_weights_only(tmp_path):
    folder = write_config(tmp_path / "model", c.model())
    first = inspect_target(str(folder))
    assert (first.revision, first.generation_config) == (None, {})
    (folder / "README.md").write_text("notes")
    assert inspect_target(str(folder)).fingerprint == first.fingerprint
    (folder / "model.safetensors").write_text("new")
    assert inspect_target(str(folder)).fingerprint != first.fingerprint


@pytest.mark.parametrize(
    ("name", "revision", "expected"),
    [
        ("a/typo", None, "not found.*spelling"),
        ("a/gated", None, "gated.*HF_TOKEN"),
        ("a/gated", "v9", "no revision 'v9'"),
        ("/no/such/folder", None, "neither a folder"),
        ("", None, "neither a folder"),
    ],
)
def test_a_model_that_cannot_be_read_gives_the_cause_and_the_next_step(hub, name, revision, expected):
    hub.add("a/gated", c.model(), gated=True)
    with pytest.raises(SpaceError, match=expected):
        inspect_target(name, revision)


@pytest.mark.parametrize(("content", "expected"), [(None, "no config.json"), ("{", "JSON"), ("[]", "object")])
def test_a_folder_without_a_usable_config_is_refused(tmp_path, content, expected):
    if content:
        (tmp_path / "config.json").write_text(content)
    with pytest.raises(SpaceError, match=expected):
        inspect_target(str(tmp_path))


def test_a_draft_that_vllm_would_serve_with_speculation_on_is_no_target(hub):
    hub.add("a/head", c.speculator("eagle3", "a/model"))
    with pytest.raises(SpaceError, match="--model a/model --draft a/head"):
        inspect_target("a/head")
