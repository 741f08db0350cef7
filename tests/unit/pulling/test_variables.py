"""edgefleet_pull as people type it, and what a host that pulls is refused."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.enrolment import StoreAccess
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._addresses import filesystem_of
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.host import read_declaration
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.pulling import refusals

from tests.site import tiny_model
from tests.virtual_fleet import models

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFLEET_CACHE", str(tmp_path / "cache"))
    given = {"trt_engines_project_dir": str(tmp_path), "edgefleet_pull": True, "edgefleet_store": "store"}
    return lambda **variables: read_declaration({**given, **variables}, with_source=True)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ({"URL": " HTTPS://fleet.example.org/ ", "every": "90"}, StoreAccess(90, "https://fleet.example.org/")),
        ("https://fleet.example.org/?a=b", StoreAccess(300, "https://fleet.example.org/?a=b")),
        ("url=file:///mnt/store/ every=1h", StoreAccess(3600, "/mnt/store")),
        ({"url": "s3://b/p", "access-key": 1, "secret_key": "s"}, StoreAccess(300, "s3://b/p", {}, "1", "s")),
        ("Yes", StoreAccess(86400)),
        (False, None),
        ("", None),
    ],
)
def test_edgefleet_pull(read, typed, meant):
    assert read(edgefleet_pull=typed).edgefleet_pull == meant


@pytest.mark.parametrize(
    ("variables", "told"),
    [
        ({"edgefleet_pull": {"url": "fleet.example.org"}}, "must start with https://"),
        ({"edgefleet_pull": {"url": "/s", "evry": 5}}, "Did you mean every?"),
        ({"edgefleet_pull": {"url": "/s", "every": 0}}, "at least 1s"),
        ({"edgefleet_pull": {"url": "s3://b", "secret_key": "s3cret"}}, "needs both"),
        ({"edgefleet_pull": {"url": "s3://b", "access_key": "k", "secret_key": ["s3cret"]}}, "must be text"),
        ({"edgefleet_pull": {"url": "s3://b", "access_key": "", "secret_key": "s3cret"}}, "access_key: is empty"),
        ({"edgefleet_pull": {"url": "https://h", "region": "r"}}, "must be s3://"),
        ({"edgefleet_pull": {"url": "https://h", "ca": __file__}}, "holds no certificate"),
        ({"edgefleet_public_keys": "-----BEGIN OPENSSH PRIVATE KEY-----\ns3cret"}, "one SSH public key"),
        ({"edgefleet_public_keys": [f"{KEY}\n{KEY}"]}, "one SSH public key"),
        ({"edgefleet_public_keys": ["s3cret" * 100]}, "one SSH public key"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(read, variables, told):
    with pytest.raises(FleetError) as raised:
        read(**variables)
    assert told in raised.value.message
    assert "s3cret" not in raised.value.message


def test_a_key_is_its_text_or_its_file(read, tmp_path):
    (tmp_path / "key.pub").write_bytes(f"\ufeff{KEY}x ana@laptop\r\n".encode())
    assert read(edgefleet_public_keys=[f"{KEY} a comment", "key.pub"]).edgefleet_public_keys == [KEY, f"{KEY}x"]


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"rollout_before_tasks": __file__}, "rollout_before_tasks needs SSH"),
        ({"rollout_after_tasks": __file__}, "rollout_after_tasks needs SSH"),
        ({"rollout_jetpack_tasks": __file__}, "rollout_jetpack_tasks needs SSH"),
        ({"trt_engines_models": [tiny_model(environment={"TOKEN": "s3cret"})]}, "tiny: environment (TOKEN)"),
        ({"trt_engines_trtexec": "docker run -e TOKEN=s3cret image trtexec"}, "trt_engines_trtexec"),
        ({"trt_engines_health_command": "wget http://me:s3cret@localhost/"}, "trt_engines_health_command"),
        ({"tensorrt_source": {"apt": "deb https://me:s3cret@mirror/ /"}}, "tensorrt_source"),
        ({"tensorrt_source": {"url": "https://mirror/a.deb?sig=s3cret", "sha256": "0" * 64}}, "tensorrt_source"),
        ({"edgefleet_store": None}, "needs edgefleet_store"),
    ],
)
def test_what_cannot_work_without_ssh_is_refused_by_name(read, tmp_path, variables, named):
    models.tiny(tmp_path / "tiny.onnx")
    declared = read(**variables)
    (told,) = refusals(declared.order, vars(declared))
    assert named in told
    assert "s3cret" not in told


@pytest.mark.parametrize(("address", "told"), [("gs://robots", "pip install gcsfs"), ("s4://b", "knows no s4://")])
def test_an_address_that_cannot_be_opened_says_what_to_do(address, told):
    with pytest.raises(FleetError, match=told):
        filesystem_of(address)
