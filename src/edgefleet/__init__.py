"""Run the playbooks of edgefleet.jetson, and read their facts, from Python or with the `edgefleet` command.

The names below are the public API. What a run decides belongs in the collection, and not here.
"""

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.belief import Belief
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.report import LogReport
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.progress import HostStatus, Progress

from .access import Access
from .events import Event, Message, Step
from .history import Period
from .logs import explain
from .merging import Merged
from .project import Project
from .releases.rollouts import Rollout
from .report.rows import EngineRow, HostRow
from .results import AnsibleFailed, Failure, HostOutcome, RunResult
from .scaffold import init

__all__ = [
    "Access",
    "AnsibleFailed",
    "Belief",
    "EngineRow",
    "Event",
    "Failure",
    "FleetError",
    "HostOutcome",
    "HostRow",
    "HostStatus",
    "LogReport",
    "Merged",
    "Message",
    "Period",
    "Progress",
    "Project",
    "Rollout",
    "RunResult",
    "Step",
    "explain",
    "init",
]
