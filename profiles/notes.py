"""What a reader left out or changed, counted so that nothing happens silently."""

import re
from collections import Counter
from collections.abc import Iterable

_PLACES_SHOWN = 3
_FIELDS_SHOWN = 20
#: Anything else in the place of a name could be prompt text.
FIELD_NAME = re.compile(r"\w{1,30}", re.ASCII)


class Notes:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._places: dict[str, list[str]] = {}
        self._unused_fields: set[str] = set()

    def count(self, what: str, place: str) -> None:
        self._counts[what] += 1
        places = self._places.setdefault(what, [])
        # One more than is shown, to know that the list goes on.
        if len(places) <= _PLACES_SHOWN and place not in places:
            places.append(place)

    def unused(self, fields: Iterable[str]) -> None:
        for name in fields:
            if len(self._unused_fields) < _FIELDS_SHOWN and FIELD_NAME.fullmatch(name):
                self._unused_fields.add(name)

    def lines(self) -> list[str]:
        lines = []
        for what, places in self._places.items():
            more = ", ..." if len(places) > _PLACES_SHOWN else ""
            lines.append(f"{what}: {self._counts[what]:,} ({', '.join(places[:_PLACES_SHOWN])}{more}).")
        if self._unused_fields:
            lines.append(f"Fields that are not sent: {', '.join(sorted(self._unused_fields))}.")
        return lines
