"""What a study can conclude."""

from typing import Literal

#: `gain`: the answer is clearly better than what the user has, and its output was checked.
#: `no_gain`: it is not, and no sound candidate that was tried is better by `WORTHWHILE_GAIN`.
#: `inconclusive`: neither can be said.
Outcome = Literal["gain", "no_gain", "inconclusive"]

WORTHWHILE_GAIN = 1.05
