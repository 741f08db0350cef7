"""Installed elsewhere, with none of the checkout's configuration."""

import subprocess

from tests.site import BIN, snapshot, tiny_model


def test_it_does_the_job_with_the_users_own_inventory(make_site, tmp_path):
    site, clone = make_site(login="operator", orin="orin-nano-jp6.2"), snapshot(tmp_path / "clone")
    (site.directory / "ansible.cfg").write_text("[defaults]\n")
    site.environment.update(
        ANSIBLE_CONFIG=str(site.directory / "ansible.cfg"),
        ANSIBLE_COLLECTIONS_PATH=str(tmp_path / "installed"),
        ANSIBLE_COLLECTIONS_SCAN_SYS_PATH="false",
    )

    def galaxy(*arguments):
        command = [BIN / "ansible-galaxy", "collection", *arguments]
        subprocess.run(
            command, cwd=tmp_path, env=site.environment, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )

    def install(source):
        galaxy("install", "--force", source)
        root = tmp_path / "installed/ansible_collections/edgefleet/jetson"
        files = [
            path for path in root.rglob("*") if path.is_file() and path.name not in ("MANIFEST.json", "FILES.json")
        ]
        assert (root / "MANIFEST.json").exists()
        return {path: path.read_bytes() for path in files}

    galaxy("build", clone)
    assert install(f"git+file://{clone}") == install(next(tmp_path.glob("*.tar.gz")))
    site.declare(trt_engines_models=[tiny_model()])
    wire = site.tap()

    site.run()

    assert site.loads("orin")
    assert site.facts("orin")["status"] == "current"
    sessions = [path.read_text() for path in wire.glob("*.argv")]
    assert all("ServerAliveInterval" in session and "AnsiballZ_" not in session for session in sessions)

    site.declare(ansible_pipelining=False)
    site.run()
    assert any("AnsiballZ_" in path.read_text() for path in wire.glob("*.argv"))
