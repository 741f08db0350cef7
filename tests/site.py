"""An operator's project beside a virtual fleet: its inventory, its models, and the commands run in it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import yaml

from tests.virtual_fleet import Fleet

CHECKOUT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
STORE = "/var/lib/trt-engines"
XFEAT_SHAPES = {"min": "1x3x240x320", "opt": "1x3x640x640", "max": "1x3x1088x1920"}


def tiny_model(name="tiny", onnx="tiny.onnx", **options):
    return {"name": name, "onnx": onnx, "shapes": {"x": "1x8"}, **options}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


class Site:
    def __init__(self, directory, fleet=None):
        self.directory, self.fleet, self.programs = Path(directory), fleet, BIN
        self.inventory = fleet.inventory if fleet else self.directory / "inventory"
        self.directory.mkdir(parents=True, exist_ok=True)
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")},
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "ANSIBLE_CONFIG": str(CHECKOUT / "ansible.cfg"),
            "ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / "collections"),
            "ANSIBLE_INVENTORY": str(self.inventory),
            "ANSIBLE_NOCOLOR": "1",
            "EDGEFLEET_CACHE": str(self.directory / "cache"),
        }

    @classmethod
    def local(cls, directory):
        """With this machine as its one host, which builds with the real TensorRT-RTX."""
        site = cls(directory)
        site.declare(ansible_connection="local", ansible_become=False, ansible_python_interpreter=sys.executable)
        (site.inventory / "hosts.yml").write_text("orin_fleet: {hosts: {localhost: }}\n")
        (site.inventory / "zz-build_facts.yml").write_text("plugin: edgefleet.jetson.build_facts\n")
        site.declare(trt_engines_root=str(directory / "store"), trt_engines_builder="rtx")
        return site

    @classmethod
    def up(cls, directory, devices, login="root"):
        return cls(directory, Fleet.up(Path(directory) / "fleet", devices, login=login))

    @classmethod
    def open(cls, directory):
        return cls(directory, Fleet(Path(directory) / "fleet"))

    def use_own_cache(self):
        """In place of the one that tests share, so that the controller has to download and compute."""
        self.environment["EDGEFLEET_CACHE"] = str(self.directory / "cache")

    def declare(self, host=None, **variables):
        """Add to the variables of the whole fleet, or of one host."""
        path = self.inventory / (f"host_vars/{host}.yml" if host else "group_vars/all.yml")
        path.parent.mkdir(parents=True, exist_ok=True)
        before = yaml.safe_load(path.read_text()) if path.exists() else {}
        path.write_text(yaml.safe_dump({**before, **variables}))

    def start(self, playbook="rebuild_engines", *arguments):
        target = playbook if str(playbook).endswith(".yml") else f"edgefleet.jetson.{playbook}"
        return subprocess.Popen(
            [self.programs / "ansible-playbook", target, *arguments],
            cwd=self.directory,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell starts a background job, as CI may be, with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def await_line(self, process, text):
        """Read byte by byte, so that nothing is lost to `finish` in a buffer."""
        seen = b""
        while text.encode() not in seen:
            byte = os.read(process.stdout.fileno(), 1)
            assert byte, seen.decode()
            seen += byte

    def finish(self, process, ok=True):
        """The output, once the exit status is as expected."""
        output = process.communicate(timeout=400)[0]
        assert "Traceback" not in output, output
        assert (process.returncode == 0) == ok, output
        return output

    def run(self, playbook="rebuild_engines", *arguments, ok=True):
        return self.finish(self.start(playbook, *arguments), ok)

    def play(self, tasks, *arguments, ok=True):
        path = self.directory / "play.yml"
        path.write_text(yaml.safe_dump([{"hosts": "all", "gather_facts": False, "become": True, "tasks": tasks}]))
        return self.run(str(path), *arguments, ok=ok)

    def command(self, *arguments):
        """Start `edgefleet`. `finish` takes the process."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(
            [BIN / "edgefleet", *arguments], cwd=self.directory, env=self.environment, text=True, **streams
        )

    def edgefleet(self, *arguments, ok=True):
        return self.finish(self.command(*arguments), ok)

    def listing(self, *arguments):
        command = [BIN / "ansible-inventory", *arguments]
        done = subprocess.run(command, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return json.loads(done.stdout)

    def facts(self, host):
        return json.loads((self.inventory / ".build_facts" / f"{host}.json").read_text())

    def log(self):
        """The entries of the release log, the oldest first."""
        directory = self.inventory / ".releases"
        paths = [*directory.glob("[0-9]*.json"), *directory.glob("waves/*/*.json")]
        return [json.loads(path.read_text()) for path in sorted(paths, key=lambda path: path.name)]

    def rollouts(self):
        return [entry for entry in self.log() if entry["kind"] == "began"]

    def statuses(self):
        return {host: self.facts(host)["status"] for host in self.fleet.names}

    def attempts(self, host, model="tiny"):
        return [attempt["cause"] or attempt["outcome"] for attempt in self.facts(host)["engines"][model]["attempts"]]

    def builds(self, host):
        calls = self.fleet.calls(host, "trtexec")
        return [call for call in calls if any(word.startswith("--saveEngine") for word in call["argv"])]

    def built(self, host):
        """The name of the model of each build so far."""
        words = [word for call in self.builds(host) for word in call["argv"] if word.startswith("--saveEngine")]
        return [Path(word).stem for word in words]

    def on(self, host, *argv, check=True, input=None):
        return self.fleet.exec(host, argv, check=check, input=input).stdout.strip()

    def digest(self, host, path):
        return self.on(host, "sha256sum", path).split()[0]

    def live(self, host, model="tiny"):
        return self.digest(host, f"{STORE}/current/{model}.engine")

    def loads(self, host, model="tiny"):
        trtexec = self.on(host, "find", "/usr/src/tensorrt/bin/trtexec", "/usr/bin/trtexec", check=False).split()[0]
        return "&&&& PASSED" in self.on(host, trtexec, f"--loadEngine={STORE}/current/{model}.engine", check=False)

    def disk(self, host):
        """Every file that the collection might touch, with its size and time."""
        places = (STORE, "/etc/systemd", "/var/lib/nvpmodel", "/opt")
        return self.on(host, "find", *places, "-printf", "%p %s %C@\n", check=False)

    def add_application(self, host):
        """A service `app` that notes, at each start, which release is live."""
        script = f"#!/bin/sh\nreadlink {STORE}/current >> /var/log/app-starts\nexec sleep 100000\n"
        unit = "[Service]\nExecStart=/bin/sh /opt/app.sh\n[Install]\nWantedBy=multi-user.target\n"
        self.on(host, "tee", "/opt/app.sh", input=script)
        self.on(host, "tee", "/etc/systemd/system/app.service", input=unit)
        self.on(host, "systemctl", "daemon-reload")
        self.on(host, "systemctl", "enable", "--now", "app")

    def application_runs(self, host):
        return self.on(host, "systemctl", "is-active", "app", check=False) == "active"

    def tap(self):
        """From now on, record every SSH session in the directory that is returned."""
        directory, program = self.directory / "wire", self.directory / "ssh"
        directory.mkdir(exist_ok=True)
        program.write_text(f"#!{sys.executable} -S\n" + (CHECKOUT / "tests" / "wiretap.py").read_text())
        program.chmod(0o755)
        others = dict.fromkeys(("ANSIBLE_SFTP_EXECUTABLE", "ANSIBLE_SCP_EXECUTABLE"), "/bin/false")
        self.environment.update(ANSIBLE_SSH_EXECUTABLE=str(program), WIRETAP=str(directory), **others)
        return directory


def snapshot(target):
    """The checkout as git would hand it out, with what is not committed yet."""
    listed = subprocess.run(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=CHECKOUT, capture_output=True, text=True
    )
    for name in listed.stdout.splitlines():
        if (CHECKOUT / name).is_symlink() or (CHECKOUT / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, target / name, follow_symlinks=False)
    git = ["git", "-C", target, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "snapshot"]):
        subprocess.run([*git, *arguments], check=True)
    return target


def pad_model(source, target, size):
    """A copy of an ONNX with `size` bytes more of weights, which do not compress."""
    import numpy  # these two load slowly, and Molecule's steps import this file several times
    import onnx

    model = onnx.load(source)
    noise = numpy.random.default_rng(0).bytes(size)
    model.graph.initializer.append(onnx.helper.make_tensor("padding", onnx.TensorProto.UINT8, [size], noise, raw=True))
    onnx.save(model, target)
