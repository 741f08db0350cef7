# GNU General Public License v3.0+ (see COPYING)
"""How `--until-done` hands one run from a round of the playbook to the next: by these variables of the environment."""

from __future__ import annotations

LEDGER = "EDGEFLEET_LEDGER"  # the directory in which the run keeps what it knows
LEDGER_KEY = "EDGEFLEET_LEDGER_KEY"  # a Fernet key, for the secrets among that
