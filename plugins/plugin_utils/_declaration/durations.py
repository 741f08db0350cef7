# GNU General Public License v3.0+ (see COPYING)
"""Lengths of time. The command reads them too, so nothing here imports Ansible, which would read ansible.cfg."""

from __future__ import annotations

import re

DAY = 86400
_UNITS = {"d": DAY, "h": 3600, "m": 60, "s": 1}
_PART = rf"([0-9]{{1,9}}(?:\.[0-9]+)?)\s*([{''.join(_UNITS)}])(?:ays?|ours?|in(?:ute)?s?|ec(?:ond)?s?)?\s*"


def seconds_in(text: str) -> float | None:
    """Of 45m, 12h or 1d6h. None if it is not written so."""
    if not re.fullmatch(f"({_PART})+", text := text.strip().lower()):
        return None
    return sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
