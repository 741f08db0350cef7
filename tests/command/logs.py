"""Release logs, written entry by entry."""

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.codec import digest_value
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import PinnedModel, Release
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import FactsStore, blank_facts
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet import entries
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.changes import new_versions
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.directory import LogDirectories, read_document
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.hosts import device_class
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.log import Draft

AUTHOR = entries.Author("ci", "c0ffee" * 6 + "abcd")
PLATFORM = "orin-nano-8gb 10.3"


def release(version):
    digest = digest_value(version)[:16]
    return Release({"m": PinnedModel(digest, digest, digest, version)})


def day(number):
    return f"2026-01-{number:02d}T00:00:00Z"


def facts(version, seen, **others):
    """Of a host that runs that version."""
    digest = digest_value(version)
    return {
        **blank_facts(),
        "last_seen": day(seen),
        "status": "current",
        "device": {"module": "orin-nano-8gb"},
        "tensorrt": {"version": "10.3"},
        "release": "000001",
        "engines": {"m": {"version": version, "identity": digest, "onnx_sha256": digest}},
        **others,
    }


class Records:
    """A project's log and facts. `day` is the time and the run of what is added."""

    def __init__(self, inventory):
        inventory.mkdir(exist_ok=True)
        self.logs = LogDirectories([inventory / ".releases"])
        self.store = FactsStore(inventory / ".build_facts")
        self.day = 1

    def add(self, kind, **fields):
        entry = Draft(self.logs.read(), day(self.day), day(self.day)).make(kind, **fields)
        self.logs.add([entry])
        return entry

    def begin(self, version, hosts, author=AUTHOR, purpose=entries.Purpose.CHANGE):
        shares = [entries.Share(release(version), list(hosts))]
        return self.add(entries.Began, purpose=purpose, author=author, shares=shares)

    def wave(self, began, hosts, result="passed", stages=False):
        """With no result, it does not end."""
        classes = {device_class(PLATFORM, began.shares[0].release): list(hosts)}
        self.add(entries.WaveBegan, rollout=began.id, classes=classes, stages=stages)
        if result:
            self.add(entries.WaveEnded, rollout=began.id, results={result: list(hosts)})

    def ship(self, version, hosts, absent=""):
        began = self.begin(version, hosts + absent)
        self.wave(began, hosts)
        self.add(entries.Stable, rollout=began.id)
        return began

    def fail(self, began, host, is_canary=True):
        self.wave(began, host, "failed")
        failed = began.releases[host]
        return self.add(
            entries.Failed,
            rollout=began.id,
            release=failed.digest,
            wave="",
            host=host,
            device_class=device_class(PLATFORM, failed),
            cause="builder_error",
            is_canary=is_canary,
            halts=not is_canary,
        )

    def reject(self, began):
        parts = new_versions(Release(), began.shares[0].release)
        author = entries.Author("ops")
        return self.add(entries.Rejected, author=author, rollout=began.id, parts=parts, hosts=list(began.releases))

    def documents(self):
        """As the artifact edgefleet_log has them."""
        return {name: read_document(path) for name, path in self.logs.documents().items()}
