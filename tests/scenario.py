"""Boots or stops the fleet of a Molecule scenario: python -m tests.scenario up|down NAME"""

import shutil
import sys

import yaml

from tests.site import CHECKOUT, Site


def directory_of(scenario):
    return CHECKOUT / ".cache" / "molecule" / scenario


def down(scenario):
    if (directory_of(scenario) / "fleet" / "inventory").exists():
        Site.open(directory_of(scenario)).fleet.down()
    shutil.rmtree(directory_of(scenario), ignore_errors=True)


def up(scenario):
    from tests.virtual_fleet import models  # onnx loads slowly, and `down` needs none

    down(scenario)
    wanted = yaml.safe_load((CHECKOUT / "molecule" / scenario / "fleet.yml").read_text())
    site = Site.up(directory_of(scenario), wanted["devices"], wanted.get("login", "root"))
    models.backbone(site.directory / "backbone.onnx")
    models.tiny(site.directory / "tiny.onnx")
    models.tiny(site.directory / "external.onnx", external_data=True)
    site.declare(trt_engines_project_dir=str(site.directory), **wanted["variables"])
    for host in site.fleet.names:
        if wanted.get("application"):
            site.add_application(host)
        for fault in wanted.get("faults", {}).get(host, []):
            site.fleet.fault(host, fault)


if __name__ == "__main__":
    {"up": up, "down": down}[sys.argv[1]](sys.argv[2])
