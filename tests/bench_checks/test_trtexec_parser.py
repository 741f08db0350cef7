"""The stand-in's parser against the real parser's recorded verdicts."""

import csv
import json

import pytest

from tests.virtual_fleet.onboard.trtexec import echo, flags
from tests.virtual_fleet.onboard.trtexec.options import Options, Rejected

ECHOED = ("Memory Pools:", "Workspace:", "Precision:", "Input build shape", "Input inference shape")


def numbers(version):
    return tuple(map(int, version.split(".")))


def verdict(args, version):
    try:
        lines = echo.lines(Options(args, numbers(version)))
    except Rejected as rejection:
        # The recorded errors leave out an unknown option's value.
        return False, sorted(" ".join(e.split()[:3]) if e.startswith("Unknown option") else e for e in rejection.args)
    return True, sorted(line for line in lines if line.startswith(ECHOED))


def test_every_recorded_verdict(shared):
    rows = [json.loads(line) for line in (shared / "reference/trtexec-verdicts.jsonl").read_text().splitlines()]
    assert len(rows) > 500
    for row in rows:
        expected = row["accepted"], sorted(row["echo"] if row["accepted"] else row["errors"])
        assert verdict(row["args"], row["version"]) == expected, row


def test_every_release_knows_exactly_the_flags_of_the_table(shared):
    with open(shared / "reference/trtexec-flags.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for version in list(rows[0])[1:-1]:
        expected = {row["flag"] for row in rows if row[version] not in ("absent", "rejected")}
        assert flags.known(numbers(version)) == expected, version


@pytest.mark.parametrize(
    "args",
    [
        ["--fp32"],
        ["--saveEngine", "m.engine"],
        ["--sparsity=yes"],
        ["--memPoolSize=scratch:5"],
        ["--builderOptimizationLevel=high"],
        ["--profile=1", "--optShapes=x:1"],
        ["--profile=0", "--fp16", "--optShapes=x:1"],
    ],
)
def test_rejects(args):
    assert not verdict(["--onnx=m.onnx", *args], "10.3")[0]
