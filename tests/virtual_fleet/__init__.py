"""Virtual Jetsons for tests and the demo. See docs/contributing/virtual-fleet.md."""

from .device import FleetError
from .faults import FAULTS
from .fleet import Fleet
from .local_repository import local_repository
from .onboard.profiles import PROFILES
from .onboard.trtexec.engine_file import MARKER as ENGINE_MARKER
from .prerequisites import unavailable_reason

__all__ = ["ENGINE_MARKER", "FAULTS", "PROFILES", "Fleet", "FleetError", "local_repository", "unavailable_reason"]
