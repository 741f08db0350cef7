"""Devices that pull, against real servers. After enrolment the controller cannot log in to them."""

import json
import shutil

import pytest

from tests import stores
from tests.site import STORE, tiny_model, wait_until
from tests.virtual_fleet import ENGINE_MARKER, models

PULL = "/usr/local/sbin/edgefleet-pull"


def declare_version(site, version, **options):
    models.tiny(site.directory / f"v{version}.onnx", seed=version)
    site.declare(trt_engines_models=[tiny_model(onnx=f"v{version}.onnx", version=f"v{version}", **options)])


def enroll(site, store, **access):
    key = stores.make_key(site.directory / "fleet-key")
    site.declare(edgefleet_store=str(store), edgefleet_signing_key=str(key), edgefleet_pull=access or True)
    output = site.edgefleet("enroll")
    assert f"{len(site.fleet.names)} enrolled" in output
    assert "warning" not in output
    return output


def lock_out(site):
    site.environment["ANSIBLE_SSH_EXECUTABLE"] = "/bin/false"


def versions(site):
    return [site.facts(host)["engines"]["tiny"].get("version") for host in site.fleet.names]


def live(site, host):
    return json.loads(site.on(host, "cat", f"{STORE}/current/manifest.json"))["engines"]["tiny"]["label"]


def assert_nothing_secret_in(directory, *secrets):
    for path in filter(lambda path: path.is_file(), directory.rglob("*")):
        for secret in (ENGINE_MARKER, "PRIVATE KEY", *secrets):
            assert (secret.encode() if isinstance(secret, str) else secret) not in path.read_bytes(), path


@pytest.fixture
def bucket(tmp_path):
    with stores.minio(tmp_path / "minio", "robots") as endpoint:
        yield endpoint


def test_three_robots_go_through_v2_a_failed_v3_and_a_rollback_by_a_bucket(make_site, bucket, tmp_path):
    site = make_site(r1="orin-nano-jp6.2", r2="orin-nano-jp6.2", r3="orin-nano-jp6.2")
    account = {"access_key": stores.MINIO_USER, "secret_key": stores.MINIO_PASSWORD}
    site.environment.update(AWS_ACCESS_KEY_ID=stores.MINIO_USER, AWS_SECRET_ACCESS_KEY=stores.MINIO_PASSWORD)
    site.environment.update(AWS_ENDPOINT_URL=bucket, AWS_EC2_METADATA_DISABLED="true", no_proxy="127.0.0.1")
    site.declare(rollout_waves=["100%"])
    declare_version(site, 1)
    site.edgefleet("rebuild")
    site.fleet.fault("r3", "clock-1970")
    enroll(site, "s3://robots/fleet", url="s3://robots/fleet", endpoint=bucket, every="4s", **account)
    lock_out(site)
    assert "3 hosts: 3 current" in site.edgefleet("rebuild")

    declare_version(site, 2)
    assert "3 hosts: 3 current; 3 changed" in site.edgefleet("rebuild", "--until-done", "--for", "5m")
    assert versions(site) == [live(site, host) for host in site.fleet.names] == ["v2"] * 3

    declare_version(site, 3)
    for host in site.fleet.names:
        site.fleet.fault(host, "build-fails")
    assert "3 hosts: 1 failed, 2 held" in site.edgefleet("rebuild", "--until-done", "--for", "5m", ok=False)
    failed = next(host for host, status in site.statuses().items() if status == "failed")
    assert site.attempts(failed)
    assert [len(site.builds(host)) for host in site.fleet.names if host != failed] == [2, 2]

    site.edgefleet("rollback", "--until-done", "--for", "5m")
    assert "v3 was rolled back" in site.edgefleet("rebuild")
    site.edgefleet("rollback", "--to", "tiny=v1", "--until-done", "--for", "5m")
    assert versions(site) == [live(site, host) for host in site.fleet.names] == ["v1"] * 3
    assert "v2" in site.edgefleet("history")
    assert_nothing_secret_in(tmp_path / "minio" / "robots", stores.MINIO_PASSWORD)


def test_a_robot_in_1970_pulls_from_nginx_and_goes_on_after_a_reset(make_site, tmp_path):
    site, store, server = make_site(r1="xavier-nx-jp5.1"), tmp_path / "store", tmp_path / "nginx"
    site.fleet.fault("r1", "clock-1970")
    declare_version(site, 1)
    with stores.nginx(server, store) as port:
        access = {"url": f"https://robot:s3cret@127.0.0.1:{port}/", "ca": str(server / "certificate.pem")}
        enroll(site, store, every="1h", **access)
        before = {path: path.read_bytes() for path in (store / "log", store / "keys/1", store / "orders/r1")}
        assert "0 changed" in site.edgefleet("enroll")
        assert {path: path.read_bytes() for path in before} == before

        assert "pending (1): it has not reported on its order [r1]" in site.edgefleet("rebuild")
        assert "pending" in site.edgefleet("status")
        site.on("r1", PULL)
        output = site.edgefleet("rebuild")
        assert "built (1): tiny" in output
        assert "reports (1): the newest is" in output
        assert site.facts("r1")["last_seen"] > "2020"

        (server / "access.log").write_text("")
        site.on("r1", PULL)
        assert (server / "access.log").read_text() == "GET /orders/r1 304\n"

        site.declare(edgefleet_pull={**access, "every": "3s"})
        site.edgefleet("enroll")
        site.fleet.fault("r1", "dies-in-build")
        declare_version(site, 2)
        site.edgefleet("rebuild")
        wait_until(lambda: (site.fleet.directory / "devices/r1/state/off").exists())
        site.fleet.on("r1")
        site.edgefleet("rebuild", "--until-done", "--for", "3m")
        assert (live(site, "r1"), site.attempts("r1")) == ("v2", ["power_loss", "built"])
        assert_nothing_secret_in(store, "s3cret")

        site.edgefleet("uninstall", "-l", "r1")
        assert site.on("r1", "find", "/etc/systemd", "/usr/local/sbin", "/var/lib", "-name", "edgefleet-pull*") == ""
        assert not [*store.glob("orders/*"), *store.glob("reports/*")]
        assert "Run `edgefleet enroll`" in site.edgefleet("rebuild", ok=False)


def by_stick(site, store, host="r1", check=True):
    stick = site.fleet.directory / "devices" / host / "disk/opt/stick"
    shutil.rmtree(stick, ignore_errors=True)
    shutil.copytree(store, stick)
    done = site.fleet.exec(host, [PULL, "--from", "/opt/stick"], check=check)
    shutil.copytree(stick, store, dirs_exist_ok=True)
    return done


def test_a_stick_brings_a_staged_release_and_an_upgrade(make_site, tmp_path):
    site, store = make_site(r1="orin-nano-jp6.2"), tmp_path / "store"
    declare_version(site, 1)
    enroll(site, store)
    lock_out(site)
    site.edgefleet("rebuild")
    by_stick(site, store)

    declare_version(site, 2)
    site.edgefleet("rebuild", "--stage")
    by_stick(site, store)
    assert "1 staged" in site.edgefleet("rebuild", "--stage")
    site.edgefleet("activate")
    by_stick(site, store)
    assert (live(site, "r1"), len(site.builds("r1"))) == ("v2", 2)

    site.declare(
        tensorrt_version="10.7", tensorrt_source={"apt": "deb [trusted=yes] file:/srv/jetson/other r36.4 main"}
    )
    for _ in ("it chooses and fetches the packages", "it installs them, and builds"):
        assert "1 pending" in site.edgefleet("upgrade")
        by_stick(site, store)
    assert "1 current" in site.edgefleet("audit")
    assert site.facts("r1")["tensorrt"]["version"].startswith("10.7")
    assert site.loads("r1")

    (store / "blobs" / ("0" * 64)).write_text("of a release that is long gone")
    kept = set(store.glob("blobs/*")) - {store / "blobs" / ("0" * 64)}
    assert "Would drop" in site.edgefleet("prune", "--check")
    assert "Dropped" in site.edgefleet("prune")
    assert set(store.glob("blobs/*")) <= kept
    assert (store / "blobs" / site.facts("r1")["engines"]["tiny"]["onnx_sha256"]).exists()
