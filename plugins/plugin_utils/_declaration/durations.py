# GNU General Public License v3.0+ (see COPYING)
"""Lengths of time. The command reads them too, so nothing here imports Ansible, which would read ansible.cfg."""

from __future__ import annotations

import re

DAY = 86400
_UNITS = {"d": DAY, "h": 3600, "m": 60, "s": 1}
_PART = rf"([0-9]{{1,9}}(?:\.[0-9]+)?)\s*([{''.join(_UNITS)}])(?:ays?|ours?|in(?:ute)?s?|ec(?:ond)?s?)?\s*"


def seconds_in(text: str) -> float | None:
    """The seconds in a text such as 45m, 12h or 1d6h. None for any other text."""
    text = text.strip().lower()
    if not re.fullmatch(f"({_PART})+", text):
        return None
    return sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
