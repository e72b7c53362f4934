"""A sweep's estimates, from the lines that its scheduler writes."""

import json
import math
import random

import pytest

from spectune.core.sweep import ReplyDrafts, Slice
from spectune.engine.sweep_channel import SweepChannel, request_id
from spectune.stats.acceptance import tokens_per_step
from spectune.stats.estimate import Estimate
from spectune.stats.step_times import step_times
from spectune.stats.sweep_acceptance import at_lengths
from spectune.stats.swept import Race

LENGTHS = (1, 2, 4, 7)


def channel_after(folder, lines, lengths=LENGTHS):
    channel = SweepChannel(folder, lengths)
    (folder / "steps.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    channel.read()
    return channel


def name(conversation):
    return f"chatcmpl-{request_id(conversation, 0, conversation)}-0a1b2c3d"


def test_a_step_counts_at_the_length_that_drafted_it_and_is_timed_only_inside_a_slice(tmp_path):
    a, b = name(3), name(4)
    channel = channel_after(
        tmp_path,
        [
            [1.0, 2, {a: [20, 0, 1]}],
            [1.1, 2, {a: [3, 2, 3]}],
            [1.4, 4, {a: [3, 2, 2]}],
            [1.6, 4, {a: [5, 4, 1], b: [50, 0, 0]}],
            [1.9, 4, {a: [1, 0, 1], b: [10, 0, 1]}],
        ],
        lengths=(2, 4),
    )
    assert channel.slices == (
        Slice(2, 1, pytest.approx(100), 1, 1),
        Slice(4, 2, pytest.approx(500), 2, 1, prefill_tokens=60),
    )
    drafts = ReplyDrafts(3, 0, 7, (2, 2, 4, 4), accepted=(2, 1, 0, 0), drafted=(True, True, True, False))
    assert channel.drafts_of(3, 0, 7) == drafts


def test_half_a_line_waits_for_its_end(tmp_path):
    channel = channel_after(tmp_path, [])
    with (tmp_path / "steps.jsonl").open("a", buffering=1) as log:
        for part, steps in (("[1.0, 2, ", 0), ("{}]\n", 1)):
            print(part, end="", file=log, flush=True)
            channel.read()
            assert channel.steps == steps


def text(rng, tokens):
    """Whether a drafter foresees each token: copied spans of any size, and now and then a lucky guess."""
    copied, foreseen = rng.random(), []
    while len(foreseen) < tokens + 8:
        span = int(rng.lognormvariate(2, 0.7)) + 1
        foreseen += [True] * span if rng.random() < copied else [rng.random() < 0.2 for _ in range(span)]
    return foreseen


def steps_through(foreseen, tokens, next_length):
    done = 0
    while done < tokens:
        length = next_length()
        accepted = [*foreseen[done : done + length], False].index(False)
        yield length, accepted
        done += accepted + 1


@pytest.mark.parametrize("tokens", [24, 200])
def test_tokens_per_step_at_each_length_are_those_of_running_it_alone(tokens, tmp_path):
    rng, lines = random.Random(tokens), []
    texts = [text(rng, tokens) for _ in range(24_000 // tokens)]
    turns = iter([length for _ in range(1000) for length in rng.sample(LENGTHS, 4) for _ in range(6)])
    for number, foreseen in enumerate(texts):
        made = [20, 0, 1]
        for length, accepted in steps_through(foreseen, tokens, turns.__next__):
            lines.append([0, length, {name(number): made}])
            made = [1 + length, length, 1 + accepted]
        lines.append([0, length, {name(number): made}])
    channel = channel_after(tmp_path, lines)
    estimates = at_lengths([channel.drafts_of(number, 0, tokens) for number in range(len(texts))], LENGTHS)
    for length, estimate in estimates.items():
        steps = sum(len(list(steps_through(each, tokens, lambda k=length: k))) for each in texts)
        assert tokens_per_step(estimate.replies).value == pytest.approx(tokens * len(texts) / steps, rel=0.05)


def true_ms(length, share):
    return 10 + share * (2 * length + 9 * (length > 2))


def noisy_slices(rng, rounds, lengths=LENGTHS, streams=1, is_lookup=False):
    for turn in range(rounds):
        for length in rng.sample(lengths, len(lengths)):
            drafted = rng.randint(0, 5 * streams) if is_lookup else 5 * streams
            ms = 5 * true_ms(length, drafted / 5 / streams) * rng.lognormvariate(0, 0.02)
            yield Slice(length, 5, ms * (1 + turn / 200), 5 * streams, drafted)


@pytest.mark.parametrize("is_lookup", [False, True])
def test_step_times_keep_a_jump_and_their_errors_cover_the_truth(is_lookup):
    share, misses = 0.3 if is_lookup else 1.0, []
    for seed in range(30):
        slices = list(noisy_slices(random.Random(seed), 10, is_lookup=is_lookup))
        times = step_times(slices, dict.fromkeys(LENGTHS, share))
        miss = math.log(times.ms[4] / times.ms[2] * true_ms(2, share) / true_ms(4, share))
        misses.append(miss / math.hypot(times.error[4], times.error[2]))
        assert times.error[4] < 0.02
    assert 0.4 < math.hypot(*misses) / math.sqrt(len(misses)) < 1.4


def test_a_stall_and_a_slowing_after_lengths_were_dropped_change_no_ratio():
    rng = random.Random(1)
    late = (Slice(s.length, 5, 1.5 * s.ms, 5, 5) for s in noisy_slices(rng, 28, lengths=(4, 7)))
    slices = [*noisy_slices(rng, 7), *late]
    slices[5] = Slice(slices[5].length, 5, 3000, 5, 5)
    times = step_times(slices, dict.fromkeys(LENGTHS, 1.0))
    for length in LENGTHS:
        assert times.ms[length] / times.ms[7] == pytest.approx(true_ms(length, 1) / true_ms(7, 1), rel=0.03)


def test_prefills_are_kept_out_of_steps_even_where_every_step_has_one():
    rng = random.Random(2)
    slices = [
        Slice(s.length, 5, s.ms + 0.1 * (tokens := rng.randint(500, 3000)), 160, 160, tokens)
        for s in noisy_slices(rng, 20, streams=32)
    ]
    times = step_times(slices, dict.fromkeys(LENGTHS, 1.0))
    assert times.stepping_share < 0.5
    assert times.ms[7] - times.ms[1] == pytest.approx(true_ms(7, 1) - true_ms(1, 1), rel=0.1)
    assert times.ms[1] == pytest.approx(true_ms(1, 1), rel=0.15)


def test_a_length_that_met_no_match_is_not_taken_for_cheap():
    slices = [s for s in noisy_slices(random.Random(3), 5, is_lookup=True) if s.length != 7 or not s.drafted]
    times = step_times(slices, dict.fromkeys(LENGTHS, 0.5))
    assert times.ms[7] >= 0.99 * times.ms[4]
    assert times.error[7] > 0.1


def test_any_slices_give_finite_positive_times():
    rng = random.Random(4)
    for _ in range(200):
        slices = [
            Slice(
                rng.choice((0, *LENGTHS)),
                2,
                10 ** rng.uniform(-2, 4),
                4,
                rng.randint(0, 4),
                rng.choice((0, 99)),
            )
            for _ in range(rng.randint(1, 40))
        ]
        times = step_times(slices, {length: rng.random() for length in LENGTHS[: rng.randint(1, 4)]})
        assert all(0 < ms < math.inf for ms in times.ms.values())
        assert all(0 <= error < math.inf for error in times.error.values())
        assert 0 < times.stepping_share <= 1


def test_a_batch_below_the_load_can_be_left_untimed(tmp_path):
    both, one = {name(1): [3, 2, 1], name(2): [3, 2, 1]}, {name(1): [3, 2, 1]}
    channel = channel_after(tmp_path, [])
    channel.least_batch = 2
    lines = [[0.0, 2, both], [1.0, 2, both], [5.0, 2, one]]
    (tmp_path / "steps.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    channel.read()
    assert channel.slices == (Slice(2, 1, 1000, 2, 2),)


def test_a_length_is_not_dropped_on_one_slice():
    slices = [s for s in noisy_slices(random.Random(5), 6) if s.length != 2]
    stalled, tokens = Slice(2, 5, 500, 5, 5), {length: Estimate(0.0, {}) for length in LENGTHS}
    once, thrice = (
        Race(step_times(slices + [stalled] * n, dict.fromkeys(LENGTHS, 1.0)), tokens) for n in (1, 3)
    )
    assert (once.may_win(2), thrice.may_win(2), once.may_win(7)) == (True, False, False)
