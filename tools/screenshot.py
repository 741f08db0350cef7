"""Make docs/report.png from a virtual fleet that is led into each condition: python -m tools.screenshot DIRECTORY"""

import os
import subprocess
import sys
from pathlib import Path

import yaml

import edgefleet
from tests.command.browser import chromium_command
from tests.virtual_fleet import Fleet, models

DEVICES = {
    **{f"dock-{number:02d}": "orin-nano-jp6.2" for number in range(2, 7)},
    "gate-01": "orin-nx-jp7.2",
}
PICTURE = Path(__file__).resolve().parents[1] / "docs" / "report.png"


def show(event: edgefleet.Event) -> None:
    if isinstance(event, edgefleet.Progress):
        print(event.line())


def lead_into_conditions(fleet: Fleet, project: edgefleet.Project) -> None:
    onnx = fleet.directory / "tiny.onnx"
    model = {
        "name": "tiny",
        "onnx": str(onnx),
        "version": "{{ release }}",
        "precision": "fp16",
        "shapes": {"x": {"min": "1x8", "opt": "4x8", "max": "8x8"}},
        "fallbacks": [{"precision": "fp32", "optimization_level": 0}],
    }
    variables = {"trt_engines_models": [model], "rollout_waves": ["100%"], "rollout_max_failures": "100%"}
    group_vars = fleet.directory / "inventory" / "group_vars"
    group_vars.mkdir(exist_ok=True)
    (group_vars / "orin_fleet.yml").write_text(yaml.safe_dump(variables))

    models.tiny(onnx)
    project.rebuild(limit="dock-*", extra_vars={"release": "2026.11"}, on_event=show)
    models.tiny(onnx, seed=1)
    fleet.fault("gate-01", "weak-module=8")
    fleet.fault("gate-01", "slow-build=9")
    fleet.fault("dock-05", "build-fails")
    fleet.off("dock-06")
    project.rebuild(limit="all:!dock-04", extra_vars={"release": "2026.12"}, on_event=show)
    project.audit(limit="dock-04", extra_vars={"release": "2026.12"})


def main(directory: Path) -> None:
    os.environ["EDGEFLEET_CACHE"] = str(directory / "cache")
    fleet = Fleet.up(directory / "fleet", DEVICES)
    project = edgefleet.Project(fleet.directory, inventory=["inventory"])
    try:
        lead_into_conditions(fleet, project)
    finally:
        fleet.down()
    page, *_ = project.report(directory / "report", title="Virtual devices (their timings mean nothing)")
    arguments = [f"--screenshot={PICTURE}", "--window-size=1280,1500", "--hide-scrollbars", page.as_uri()]
    subprocess.run([*chromium_command(directory / "chromium"), *arguments], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
