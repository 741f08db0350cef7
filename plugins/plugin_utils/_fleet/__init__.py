# GNU General Public License v3.0+ (see COPYING)
"""The rollout policy: the release log, `assign`, the loop that carries out its orders, and the summary of a run.
It imports neither Ansible nor the facts, and touches no file but the log's."""
