import base64
import hashlib

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.host import read_declaration

DEB = b"!<arch>\ndebian-binary   0"
DIGEST = hashlib.sha256(DEB).hexdigest()
KEY = "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nmDME\n-----END PGP PUBLIC KEY BLOCK-----\n"
LINE = "deb https://robot:s3cret@example.invalid/cuda/ /"


@pytest.fixture
def read(project):
    project.write("repo.deb", DEB)
    project.write("repo.tar.gz", b"\x1f\x8b")
    project.write("key.pub", KEY.replace("\n", "\r\n").encode("utf-8-sig"))
    given = {"trt_engines_project_dir": str(project.directory)}
    return lambda source: read_declaration({**given, "tensorrt_source": source}, with_source=True).tensorrt_source


@pytest.mark.parametrize(
    ("source", "clean"),
    [
        ({"deb": "repo.deb"}, {"sha256": DIGEST}),
        ("deb=repo.deb", {"sha256": DIGEST}),
        ({"DEB": "repo.deb", "sha256": DIGEST.upper()}, {"sha256": DIGEST}),
        ({"url": "https://example.invalid/r.deb", "sha256": DIGEST},) * 2,
        ({"apt": LINE[4:], "key": "key.pub"}, {"apt": LINE, "key": base64.b64encode(KEY.encode()).decode()}),
        ({"apt": "deb [arch=arm64] https://example.invalid/common r36.4 main"},) * 2,
    ],
)
def test_a_source_as_people_type_it(read, source, clean):
    assert read(source).to_json() == clean


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("repo.deb", "must be a mapping"),
        ({"url": "https://example.invalid/r.deb"}, "or url and sha256"),
        ({"deb": "repo.deb", "apt": LINE}, "has deb and apt"),
        ({"deb": "https://example.invalid/r.deb"}, "give url and sha256"),
        ({"deb": "none.deb"}, "there is no file"),
        ({"deb": "repo.tar.gz"}, "not the tarball"),
        ({"deb": "repo.deb", "sha256": "0" * 64}, f"has sha256 {DIGEST}"),
        ({"apt": LINE[:-2]}, "one line as in sources.list"),
        ({"apt": f"{LINE}\n{LINE}"}, "control character"),
        ({"apt": LINE, "key": "repo.deb"}, "no OpenPGP public key"),
    ],
)
def test_a_mistake_in_it(read, source, told):
    with pytest.raises(FleetError, match=told) as raised:
        read(source)
    assert "s3cret" not in raised.value.message


def test_a_run_that_installs_nothing_needs_no_package(project):
    assert project.declare(tensorrt_source={"deb": "elsewhere.deb"}).tensorrt_source is None


@pytest.mark.parametrize(("value", "told"), [("6.2.1", "not JetPack's own number"), (36.4, "Put it in quotes")])
def test_an_l4t_release_that_is_none(project, value, told):
    assert told in project.mistakes(rollout_jetpack_l4t=value)
