"""The controller goes away, comes twice, or loses its link."""

import os
import signal

from tests.site import STORE, pad_model, tiny_model, wait_until


def test_after_ctrl_c_the_build_goes_on_and_two_controllers_attach_to_it(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    site.declare(trt_engines_models=[tiny_model()])
    site.fleet.fault("orin", "slow-build=3")
    first = site.start()
    wait_until(lambda: site.builds("orin"))
    site.on("orin", "pkill", "-STOP", "-f", "saveEngine")  # the build takes as long as this test needs
    os.killpg(first.pid, signal.SIGINT)
    first.communicate()

    runs = [site.start(), site.start()]
    for run in runs:
        site.await_line(run, "| tiny | building (fp32")
    site.on("orin", "pkill", "-CONT", "-f", "saveEngine")

    assert all("1 current" in site.finish(run) for run in runs)
    assert first.returncode != 0
    assert site.built("orin") == ["tiny"]
    assert site.fleet.calls("orin", "systemd-run")


def test_a_silent_link_is_noticed_and_two_controllers_starting_together_cause_one_build(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    # The user's own keepalives, which are quicker than the collection's, must be the ones that count.
    site.declare(trt_engines_models=[tiny_model()], ansible_ssh_extra_args="-o ServerAliveInterval=1")
    site.fleet.fault("orin", "slow-build=8")
    runs = [site.start(), site.start()]
    wait_until(lambda: site.builds("orin"))
    site.fleet.fault("orin", "link-silent=16")

    outputs = [site.finish(run) for run in runs]

    assert site.built("orin") == ["tiny"]
    assert any("does not answer" in output for output in outputs)


def test_a_cut_transfer_resumes_and_only_what_changed_is_sent(make_site):
    site, size = make_site(orin="orin-nano-jp6.2"), 40 << 20
    pad_model(site.directory / "tiny.onnx", site.directory / "large.onnx", size)
    site.declare(trt_engines_models=[tiny_model("large", "large.onnx"), tiny_model()], trt_engines_reconnect_timeout=1)
    wire = site.tap()

    def sent():
        sizes = [path.stat().st_size for path in wire.glob("*.sent")]
        for path in wire.iterdir():
            path.unlink()
        return sum(sizes)

    (wire / "cut").write_text(str(int(size * 0.9)))
    assert "failed, unreachable" in site.run(ok=False)
    assert sent() > 0.7 * size
    site.run()
    assert sent() < 0.2 * size
    assert site.on("orin", "find", STORE, "/tmp", "/root", "-name", "*.part", "-o", "-name", "ansible-tmp*") == ""

    site.declare(trt_engines_overrides={"tiny": {"precision": "fp16"}})
    site.run()
    assert sent() < 0.1 * size
    assert site.built("orin") == ["large", "tiny", "tiny"]
