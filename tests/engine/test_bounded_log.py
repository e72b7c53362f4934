import io

import pytest

from spectune.engine.bounded_log import LONGEST_LINE, MOST_BYTES, append, safe_lines
from spectune.search_spaces.secrets import printed_forms

SECRET = "s3cr3t-" + "z" * 13


def test_a_long_log_keeps_its_start_and_its_end(tmp_path):
    lines, sizes = [f"{number} {'x' * 1000}" for number in range(5000)], []
    with (tmp_path / "log").open("a+b") as log:
        for line in lines:
            append(log, line)
            sizes.append((tmp_path / "log").stat().st_size)
    head, tail = (tmp_path / "log").read_text().split("[spectune left out the middle of this log]\n")
    assert max(sizes) <= MOST_BYTES
    assert head.splitlines()[:1000] == lines[:1000]
    assert tail.splitlines() == lines[-tail.count("\n") :]
    assert tail.count("\n") > 500


def test_a_line_that_never_ends_is_given_before_it_does():
    class Endless:
        def readline(self, size):
            return "x" * size

    assert len(next(safe_lines(Endless(), []))) < LONGEST_LINE + 100


@pytest.mark.parametrize("before_cut", range(len(SECRET) + 2))
def test_no_part_of_a_secret_is_left_at_a_cut(before_cut):
    output = io.StringIO(f"{'.' * (LONGEST_LINE - before_cut)}{SECRET}{'.' * LONGEST_LINE}\nnext\n")
    cut, following = safe_lines(output, [SECRET])
    assert (cut.lstrip("."), following) == (" [spectune left out the rest of this line]", "next")


def test_a_secret_is_hidden_when_it_is_escaped_or_holds_another():
    secrets = ["password", "password-and-more", 'back\\slash"quote', "first\nsecond"]
    output = io.StringIO(f"{secrets}\n")
    assert list(safe_lines(output, printed_forms(secrets))) == [str(["[secret]"] * 4)]
