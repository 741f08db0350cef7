"""The manual, followed on virtual devices."""

import json
import re
import shlex
import shutil
import subprocess

import numpy as np
import onnx
import pytest
import yaml
from PIL import Image

from tests import manual, stores, tasks
from tests.site import STORE, Site, tiny_model
from tests.virtual_fleet import models

HOSTS = ("orin-01", "orin-02", "orin-03")
# The tutorial's classifier takes larger images than ours, and with a mean and a deviation.
_FRONT = """<ir_version: 8, opset_import: ["" : 17]>
front (float[batch,3,96,96] pixels) => (float[batch,3,8,8] small) <
    float[3,1,1] mean = {0.485, 0.456, 0.406}, float[3,1,1] deviation = {0.229, 0.224, 0.225}> {
    pooled = AveragePool<kernel_shape = [12, 12], strides = [12, 12]>(pixels)
    scaled = Mul(pooled, deviation)
    small = Add(scaled, mean)
}"""


def write_classifier_and_images(project):
    path = project / "models/classifier.onnx"
    path.parent.mkdir()
    tasks.classifier(path)
    onnx.save(onnx.compose.merge_models(onnx.parser.parse_model(_FRONT), onnx.load(path), [("small", "image")]), path)
    for seed, folder in enumerate(("calibration", "validation")):
        samples = tasks.samples(60, seed)
        for number, (image, label) in enumerate(zip(samples["image"], samples["labels"], strict=True)):
            pixels = (image.transpose(1, 2, 0) * 255).astype(np.uint8).repeat(12, 0).repeat(12, 1)
            (project / f"data/{folder}/{label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(project / f"data/{folder}/{label}/{number}.png")


def comparable(line):
    """Without what differs between two runs: times, sizes, scores, and which host is the canary."""
    line = re.sub(r"orin-0\d", "HOST", " ".join(line.split()))
    line = re.sub(r" \(float [\d.]+\)", "", line)
    return re.sub(r"\d+[.,:-]\d[\d.,:TZ-]*|\d+(?= (samples|MiB))", "N", line)


class Reader:
    """Does what the tutorial says, with the changes that a test needs."""

    def __init__(self, site, directory, changes):
        self.site = site
        self.directory = directory
        self.changes = changes
        self.environment = {name: value for name, value in site.environment.items() if not name.startswith("ANSIBLE")}

    def _changed(self, text):
        for written, instead in self.changes.items():
            text = text.replace(written, instead)
        return text

    def declare(self, block):
        if block.startswith("# inventory/00-hosts.yml"):
            assert tuple(yaml.safe_load(block)["orin_fleet"]["hosts"]) == HOSTS
            shutil.copy(self.site.inventory / "00-hosts.yml", self.directory / "inventory")
            write_classifier_and_images(self.directory)
            return
        path = self.directory / "inventory/group_vars/orin_fleet.yml"
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | yaml.safe_load(self._changed(block))))

    def run(self, command, shown):
        words = shlex.split(self._changed(command))
        if words[0] == "cd":
            self.directory /= words[1]
            return
        if words[:2] == ["pip", "install"]:
            words[1] = "show"
        done = subprocess.run(
            words, cwd=self.directory, env=self.environment, input="", capture_output=True, text=True, timeout=400
        )
        assert (done.returncode != 0) == ("Correct these first" in shown), (command, done.stdout, done.stderr)
        printed = {comparable(line) for line in done.stdout.splitlines()}
        assert {comparable(line) for line in shown.splitlines()} - printed <= {"..."}, (command, done.stdout)


def test_the_tutorial(make_site, tmp_path):
    site = make_site(login="operator", **dict.fromkeys(HOSTS, "orin-nano-jp6.2"))
    for host in HOSTS:
        site.add_application(host)
    with stores.minio(tmp_path / "minio", "robots") as endpoint:
        changes = {
            "https://s3.example.org": endpoint,
            "~/.ssh/fleet": str(tmp_path / "key"),
            "services: [robot]": "services: [app]",
            "probation: 1m": "probation: 3s",
            "every: 30s": "every: 4s",
        }
        reader = Reader(site, tmp_path, changes)
        reader.environment.update(AWS_ENDPOINT_URL=endpoint, AWS_EC2_METADATA_DISABLED="true", no_proxy="127.0.0.1")
        reader.environment.update(AWS_ACCESS_KEY_ID=stores.MINIO_USER, AWS_SECRET_ACCESS_KEY=stores.MINIO_PASSWORD)
        reader.environment.update(ROBOT_ACCESS_KEY=stores.MINIO_USER, ROBOT_SECRET_KEY=stores.MINIO_PASSWORD)
        for role in ("AUTHOR", "COMMITTER"):
            reader.environment.update({f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"})

        for step in manual.steps_of(manual.TUTORIAL):
            if step.yaml:
                reader.declare(step.yaml)
            else:
                reader.run(step.command, step.output)
            if step.command == "edgefleet enroll":
                reader.environment["ANSIBLE_SSH_EXECUTABLE"] = "/bin/false"

    for host in HOSTS:
        assert ["--int8" in build["argv"] for build in site.builds(host)] == [False, True]
        assert site.on(host, "cat", "/var/log/app-starts").split()[-2:] == ["releases/000002", "releases/000001"]
        assert json.loads(site.on(host, "cat", f"{STORE}/current/manifest.json"))["engines"]["classifier"]["verified"]
    uncommitted = subprocess.check_output(["git", "status", "--porcelain"], cwd=reader.directory, text=True)
    assert uncommitted.split() == ["??", "data/", "??", "models/"]


# The other pages' commands, in an order in which each has something to do. A mapping changes the declaration.
COURSE = [
    {"version": "2026.11"},
    "edgefleet validate",
    "edgefleet provision -l orin-01",
    "edgefleet doctor -l orin-01",
    "edgefleet compare -l orin-01 --variant 'precision=fp16 optimization_level=5'",
    {"version": "2026.12"},
    "edgefleet plan",
    "edgefleet rebuild --stage",
    "edgefleet activate",
    "edgefleet audit",
    "edgefleet rollback --to detector=2026.11",
    {"version": "2027.01"},
    "edgefleet rebuild",
    "edgefleet rollback",
    {"version": "2026.11"},
    "edgefleet rebuild --until-done --for 12h",
    "edgefleet upgrade --check",
    "edgefleet upgrade",
    "edgefleet status",
    "edgefleet status --format prometheus",
    "edgefleet log",
    "edgefleet history --at 2026-12-22",
    "edgefleet report",
    "ansible-playbook edgefleet.jetson.collect_diagnostics -l orin-01",
    "edgefleet uninstall -l orin-01 --check",
    "edgefleet prune",
]
RUN_ELSEWHERE = {
    "edgefleet enroll": "the tutorial",
    'edgefleet merge "$results"': "test_gateways.py",
    'edgefleet status --format prometheus > "$file.tmp" && mv "$file.tmp" "$file"': "the course, with no file",
}


def test_no_command_of_the_manual_is_left_out():
    assert manual.commands() == {step for step in COURSE if isinstance(step, str)} | RUN_ELSEWHERE.keys()


def test_the_commands_of_the_other_pages(make_site):
    site = make_site(**{"orin-01": "orin-nano-jp6.2"})
    site.declare(tensorrt_version="10.3")
    for step in COURSE:
        if isinstance(step, dict):
            onnx_file = models.tiny(site.directory / f"{step['version']}.onnx", seed=int(step["version"][-2:])).name
            site.declare(trt_engines_models=[tiny_model("detector", onnx_file, **step)])
        elif step.startswith("edgefleet "):
            assert site.edgefleet(*shlex.split(step)[1:])
        else:
            site.run(*step.removeprefix("ansible-playbook edgefleet.jetson.").split())
    assert site.facts("orin-01")["engines"]["detector"]["version"] == "2026.11"


@pytest.mark.parametrize("block", manual.yaml_blocks(list), ids=lambda block: yaml.safe_load(block)[0]["name"])
def test_ansible_accepts_the_plays_and_tasks(tmp_path, block):
    site = Site.local(tmp_path)
    (site.inventory / "jetsons.yml").write_text("jetsons: {hosts: {localhost: }}")
    content = yaml.safe_load(block)
    is_playbook = "hosts" in content[0] or "ansible.builtin.import_playbook" in content[0]
    plays = content if is_playbook else [{"hosts": "all", "tasks": content}]
    (tmp_path / "plays.yml").write_text(yaml.safe_dump(plays))
    assert "playbook: plays.yml" in site.run("plays.yml", "--syntax-check")
