"""Reading a result.json of spectune 0.1.0, which had no outcome."""

from typing import Any

_FAULT = ("status", "cause", "reason")


def brought_up_to_date(stored: dict[str, Any]) -> dict[str, Any]:
    """Fills in what follows from the rest. `stored` is a whole result, with defaults for the newer fields."""
    launches = [*stored["trials"], *stored["confirmation"]]
    winner = next((each for each in launches if each["number"] == stored["winner"]), None)
    answer = winner["label"] if winner and stored["finished"] else None
    # A fault in confirmation was not copied to every other launch of its candidate.
    faults = {
        each["label"]: {name: each[name] for name in _FAULT}
        for each in stored["confirmation"]
        if _is_faulty(each) and each["speculative_config"] and each["label"] != answer
    }
    for each in launches:
        if not _is_faulty(each):
            each.update(faults.get(each["label"], {}))
    if answer is None:
        return stored
    return stored | {"outcome": _outcome(stored), "pairs": _pairs(stored, answer)}


def _is_faulty(launch: dict[str, Any]) -> bool:
    return launch["status"] in ("rejected", "failed")


def _outcome(stored: dict[str, Any]) -> str | None:
    changes = stored["decision"] == "change" if stored["decision"] else bool(stored["speculative_config"])
    if stored["confirmed"]:
        return "gain" if changes else "no_gain"
    # That release advised a change on the search alone. No outcome does.
    return None if changes else "inconclusive"


def _pairs(stored: dict[str, Any], answer: str) -> int:
    sound = [each for each in stored["confirmation"] if not _is_faulty(each)]
    own = sum(each["label"] == answer and bool(each["speculative_config"]) for each in sound)
    return min(own, sum(not each["speculative_config"] for each in sound))
