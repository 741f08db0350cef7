"""Files that are declared by their address."""

import hashlib
import re
import sys
import uuid

import fsspec
import numpy as np
import onnx
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.fetching import Downloads
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.host import read_declaration
from PIL import Image

from tests.stores import MINIO_PASSWORD, MINIO_USER, free_port, minio
from tests.unit.declaration.project import STATIC
from tests.unit.parsers.server import serving

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"ab" * 32 + b"\nsize 48000000\n"
DVC = b"outs:\n- md5: 22a1a2931c8370d3aeedd7183606fd7f\n  size: 48000000\n  hash: md5\n  path: m.onnx\n"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def upload(address, content):
    with fsspec.open(address, "wb") as target:
        target.write(content)
    return sha256(content)


@pytest.fixture
def bucket():
    return f"memory://{uuid.uuid4().hex}"


@pytest.fixture
def content(project):
    return (project.directory / "static.onnx").read_bytes()


def at(address, digest=None):
    return {"name": "m", "onnx": address, **({"sha256": digest} if digest else {})}


def test_a_model_in_a_bucket_is_the_model_that_the_same_file_would_be(project, bucket, content):
    digest = upload(f"{bucket}/m.onnx", content)
    shipment = project.ship(at(f"{bucket}/m.onnx", digest))
    assert shipment.files[digest].read_bytes() == content
    assert shipment.order.models == project.ship(STATIC).order.models


def test_s3_is_read_with_the_controllers_credentials(project, content, tmp_path, monkeypatch):
    with minio(tmp_path / "minio", "models") as endpoint:
        login = {"endpoint_url": endpoint, "key": MINIO_USER, "secret": MINIO_PASSWORD}
        monkeypatch.setitem(fsspec.config.conf, "s3", login)
        digest = upload("s3://models/v1/m.onnx", content)
        assert "s3://models/v2/m.onnx: there is no such file" in project.mistakes(at("s3://models/v2/m.onnx", digest))
        monkeypatch.setitem(login, "secret", "wrong")
        assert "this machine's credentials" in project.mistakes(at("s3://models/v1/m.onnx", digest))
        monkeypatch.setitem(login, "secret", MINIO_PASSWORD)
        assert project.model(at("s3://models/v1/m.onnx", digest)).onnx == digest


def test_with_no_sha256_the_message_has_the_line_to_paste(project, bucket, content):
    digest, labels = upload(f"{bucket}/m.onnx", content), upload(f"{bucket}/labels.txt", b"cat\n")
    assert f"Write: sha256: {digest}" in project.mistakes(at(f"{bucket}/m.onnx"))
    line = f'{{src: "{bucket}/labels.txt", sha256: {labels}}}'
    assert line in project.mistakes({**STATIC, "files": [f"{bucket}/labels.txt"]})
    model = project.model({**STATIC, "files": [{"src": f"{bucket}/labels.txt", "sha256": labels}]})
    assert [(file.name, file.sha256) for file in model.companions] == [("labels.txt", labels)]


def test_another_file_at_the_address_is_refused(project, bucket, content):
    digest = upload(f"{bucket}/m.onnx", content)
    assert f"has sha256 {digest}, not abab" in project.mistakes(at(f"{bucket}/m.onnx", "ab" * 32))


def test_a_missing_back_end_is_named_with_its_pip_install(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    assert "-m pip install gcsfs" in project.mistakes(at("gs://models/m.onnx", "ab" * 32))


def test_external_data_comes_along_and_a_change_of_it_shows(project, bucket):
    split = project.directory / "split.onnx"
    model = onnx.load(project.directory / "static.onnx")
    onnx.save(model, split, save_as_external_data=True, location="m.data", size_threshold=0)
    declared, data = at(f"{bucket}/m.onnx", upload(f"{bucket}/m.onnx", split.read_bytes())), split.with_name("m.data")
    assert f"{bucket}/m.data: there is no such file" in project.mistakes(declared)
    for weights in (data.read_bytes(), data.read_bytes()[4:] + bytes(4)):
        digest = upload(f"{bucket}/m.data", weights)
        shipment = project.ship(declared)
        assert shipment.order.models[0].external_data == {"m.data": digest}
        assert shipment.files[digest].read_bytes() == weights


def test_samples_may_be_arrays_or_a_folder_of_images_at_an_address(project, bucket):
    project.graph("images.onnx", {"x": [1, 3, 8, 8]})
    project.arrays("samples.npz", x=np.ones((4, 3, 8, 8), "f"))
    Image.new("RGB", (8, 8), "red").save(project.directory / "red.png")
    upload(f"{bucket}/photos/cat/1.png", (project.directory / "red.png").read_bytes())
    arrays = upload(f"{bucket}/samples.npz", (project.directory / "samples.npz").read_bytes())

    def checked_on(samples):
        return {"name": "m", "onnx": "images.onnx", "check": {"samples": samples, "metric": "cosine"}}

    pinned = project.declare(checked_on({"src": f"{bucket}/samples.npz", "sha256": arrays})).pins
    assert arrays in pinned.digests.values()
    folder = re.search(r"Write: sha256: (\w+)", project.mistakes(checked_on({"images": f"{bucket}/photos"})))[1]
    assert folder in project.declare(checked_on({"images": f"{bucket}/photos", "sha256": folder})).pins.digests.values()


@pytest.mark.parametrize(("pointer", "named"), [(LFS, "Git LFS pointer"), (DVC, "DVC pointer")])
def test_a_pointer_is_named_as_one(project, bucket, pointer, named):
    for saved in (pointer, b"\xef\xbb\xbf" + pointer.replace(b"\n", b"\r\n")):
        project.write("pointer.onnx", saved)
        assert named in project.mistakes(at("pointer.onnx"))
        assert named in project.mistakes(at(f"{bucket}/m.onnx", upload(f"{bucket}/m.onnx", saved)))


def test_a_file_that_dvc_has_not_brought(project):
    project.write("m.onnx.dvc", DVC)
    assert "Run `dvc pull`" in project.mistakes(at("m.onnx"))


def validated(url, content):
    models = [{"name": "m", "url": url, "sha256": sha256(content)}]
    return read_declaration({"trt_engines_models": models}, downloads=Downloads.AND_CHECK)


def test_validate_refuses_a_url_that_is_gone_though_the_file_is_in_the_cache(project, content):
    with serving(content) as server:
        assert validated(server.url, content).is_whole
        server.statuses = [404]
        with pytest.raises(FleetError, match="HTTP status 404"):
            validated(server.url, content)


def test_validate_says_so_if_no_server_answers(project, content):
    declaration = validated(f"http://127.0.0.1:{free_port()}/m.onnx", content)
    assert not declaration.is_whole
    assert "is not checked" in declaration.warnings[0]
