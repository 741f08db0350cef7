import json

import edgefleet


def test_merge_never_goes_back(tmp_path):
    def facts(day, status="current", number=1):
        seen = day and f"2026-01-0{day}T00:00:00Z"
        return {"format": number, "last_seen": seen, "status": status, "device": {}, "tensorrt": {}, "engines": {}}

    def merge(hosts):
        job = {"started": "2026-01-06T00:00:00Z", "artifacts": {"edgefleet_facts": hosts}}
        (tmp_path / "job.json").write_text(json.dumps(job))
        return project.merge("job.json")

    edgefleet.init(tmp_path)
    (tmp_path / "inventory/00-hosts.yml").write_text("orin_fleet: {hosts: {a: , b: , c: , d: }}")
    project = edgefleet.Project(tmp_path)
    merge(dict.fromkeys("abcd", facts(5)))
    sent = {"a": facts(6, "stale"), "b": facts(4, "stale"), "c": facts(None, "offline"), "d": facts(6, number=2)}
    merged = merge({**sent, "e": facts(6)})
    assert (merged.updated, merged.kept, list(merged.refused), merged.ignored) == (["a", "c"], ["b"], ["d"], ["e"])
    found = {host.name: (host.condition, host.last_seen[9]) for host in project.status()}
    assert found == {"a": ("stale", "6"), "b": ("current", "5"), "c": ("offline", "5"), "d": ("current", "5")}
