"""Replies as tokens that are easy or hard to draft, and the steps that they take, simulated and exact.

This is not the product's chain of two states. Each token has one of four hidden difficulties, which is sticky
and the same for every drafter. Conversations differ in ease, longer replies are easier, acceptance decays
with the draft's depth, and a lookup finds no match in the hardest text.
"""

import numpy as np

#: A token is accepted with the drafter's usual chance, to the power of its own and its conversation's figure.
_TOKEN_HARDNESS = np.array([0.2, 0.6, 1.2, 2.2])
_CONVERSATION_HARDNESS = np.exp([0.7, 0.28, 0.0, -0.28, -0.7])
_LEVELS, _KINDS = len(_TOKEN_HARDNESS), len(_CONVERSATION_HARDNESS)
_STICKINESS = 0.85
_NEXT_LEVEL = _STICKINESS * np.eye(_LEVELS) + (1 - _STICKINESS) / _LEVELS
#: The share of conversations that are as hard for one drafter as they are in general.
_SHARED = 0.7
#: vLLM verifies a whole draft, also past the end of the reply.
_OVERHANG = 32


class Text:
    def __init__(self, rng, conversations):
        self.kinds = rng.integers(_KINDS, size=conversations)
        prompt, reply = rng.standard_normal((2, conversations))
        self.prompt_tokens = np.exp(6 + 0.7 * prompt).astype(int) + 1
        #: After the first, which comes from the prefill.
        self.tokens = np.exp(5 + 0.1 * self.kinds + 0.6 * reply).astype(int) + 1
        self.starts = np.concatenate([[0], np.cumsum(self.tokens + _OVERHANG)])
        spells = rng.geometric(1 - _STICKINESS, self.starts[-1] // 4)
        self.levels = np.resize(np.repeat(rng.integers(_LEVELS, size=len(spells)), spells), self.starts[-1])


class Drafts:
    """One drafter on a text. As under greedy decoding, a reply goes the same way each time."""

    def __init__(self, rng, text, drafting, lengths):
        self.text, self.drafting = text, drafting
        self._kinds = np.where(rng.random(len(text.kinds)) < _SHARED, text.kinds, rng.permutation(text.kinds))
        self._luck, self._match_luck = (
            rng.standard_exponential(len(text.levels)),
            rng.random(len(text.levels)),
        )
        self._bars = {length: (-np.log(drafting.onward(length))).tolist() for length in lengths}
        self._matching = drafting.drafted**_TOKEN_HARDNESS
        self._matching[-1] *= drafting.drafted == 1
        self._replies = {}

    def _reply(self, number):
        if number not in self._replies:
            span = slice(*self.text.starts[number : number + 2].tolist())
            levels = self.text.levels[span]
            margins = (
                self._luck[span] / (_TOKEN_HARDNESS * _CONVERSATION_HARDNESS[self._kinds[number]])[levels]
            )
            matches = self._match_luck[span] < self._matching[levels]
            self._replies[number] = margins.tolist(), matches.tolist(), int(self.text.tokens[number])
        return self._replies[number]

    def steps(self, number, lengths):
        """Each step of a reply: its length, taken from `lengths`, whether it had a draft, and what passed."""
        (margins, matches, tokens), all_bars = self._reply(number), self._bars
        steps, at = [], 0
        for length in lengths:
            start = at
            if matches[start]:
                for bar in all_bars[length]:
                    if margins[at] < bar:
                        break
                    at += 1
            steps.append((length, matches[start], at - start))
            if (at := at + 1) >= tokens:
                break
        return steps

    def expected_steps(self, length):
        """For each reply, without a draft and with one. By renewal theory: exact unless it is short."""
        outcomes = self._outcomes(length)
        sizes = np.arange(1, length + 2)
        onward, by_size = outcomes.sum(axis=0), np.tensordot(sizes, outcomes, 1)
        fundamental = np.linalg.inv(np.eye(_LEVELS) - onward + 1 / _LEVELS)
        usual = fundamental.mean(axis=1, keepdims=True)
        tokens = by_size.sum(axis=2, keepdims=True)
        mean_tokens = usual @ tokens
        overshoot = usual @ np.tensordot(sizes * (sizes - 1) / 2, outcomes, 1).sum(axis=2, keepdims=True)
        counted = np.column_stack([1 - self._matching, self._matching])
        per_token = usual @ counted / mean_tokens
        # A reply starts at any level alike, and is likeliest to end in a long step.
        ends = (1 / _LEVELS - usual @ by_size / mean_tokens) @ fundamental @ (counted - tokens * per_token)
        fixed = per_token * overshoot / mean_tokens + ends
        return per_token[self._kinds, 0] * self.text.tokens[:, None] + fixed[self._kinds, 0]

    def _outcomes(self, length):
        """A step's chances, by tokens accepted, kind of conversation, its first level and the next step's."""
        hardness = np.outer(_CONVERSATION_HARDNESS, _TOKEN_HARDNESS)[:, None, :]
        alive, ended = np.tile(np.diag(self._matching), (_KINDS, 1, 1)), []
        for bar in self._bars[length]:
            passed = alive * np.exp(-bar * hardness)
            ended.append(alive - passed)
            alive = passed @ _NEXT_LEVEL
        ended[0] += np.diag(1 - self._matching)
        return np.array([*ended, alive]) @ _NEXT_LEVEL
