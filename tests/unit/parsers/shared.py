"""The real captures and reference tables, which lie beside the checkout."""

import csv
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[4] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the captures and references in ../shared are absent")


def table(name):
    if not SHARED.is_dir():
        return []
    with (SHARED / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def each_row(name, *prefixes):
    """Runs a test for each row whose first column starts with one of the prefixes."""
    rows = {next(iter(row.values())): row for row in table(name)}
    chosen = [pytest.param(row, id=key) for key, row in rows.items() if key.startswith(prefixes or "")]
    return pytest.mark.parametrize("row", chosen or [pytest.param(None, marks=needs_shared)])
