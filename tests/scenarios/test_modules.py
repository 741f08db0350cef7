"""The modules and roles in a playbook of the user's own: check, real, check again, real again."""

from tests.site import STORE, tiny_model


def expect(*conditions):
    return {"ansible.builtin.assert": {"that": list(conditions), "quiet": True}}


def four_times(module, **arguments):
    task = {f"edgefleet.jetson.{module}": arguments, "diff": True}
    runs = [{**task, "check_mode": index % 2 == 0, "register": f"run{index}"} for index in range(4)]
    return [
        *runs,
        expect(
            "run0 is changed and run0.diff is defined", "run1 is changed", "run2 is not changed", "run3 is not changed"
        ),
    ]


def test_each_module_is_idempotent_and_has_check_and_diff_mode(make_site):
    site = make_site(login="operator", xavier="xavier-nx-jp5.1")
    site.on("xavier", "cp", "/etc/hostname", "/opt/foreign.engine")
    site.play(
        [
            {"edgefleet.jetson.jetson_facts": {}, "become": False},
            expect(
                "ansible_facts.jetson.module == 'xavier-nx'",
                "ansible_facts.jetson.jetpack.startswith('5.1') and ansible_facts.jetson.cuda == '11.4'",
                "ansible_facts.jetson.compute_capability == '7.2'",
                "ansible_facts.jetson.power_mode == {'id': 5, 'name': 'MODE_10W_DESKTOP'}",
                "ansible_facts.jetson.tensorrt.version == '8.5.2'",
                "ansible_facts.jetson.clocks_locked == false and ansible_facts.jetson.temperatures | length > 0",
            ),
            *four_times("jetson_clocks"),
            *four_times("nvpmodel", mode=["MAXN", "20w_6core"]),
            expect("run3.mode.id == 8"),
            {"edgefleet.jetson.jetson_facts": {}},
            expect("ansible_facts.jetson.clocks_locked"),
            *four_times("jetson_clocks", state="restored"),
            *four_times("jetson_base", gpu_users=["operator"], swap_mib=8),
            *four_times("tensorrt_packages", version="8.5"),
            *four_times("trt_engines", models=[tiny_model(optimization_level=2)]),
            expect("run1.built == ['tiny']", "run1.engines.tiny.latency.p95_ms > 0"),
            {"edgefleet.jetson.tensorrt_info": {"version": ">=8.5,<9", "load": True}, "register": "found"},
            expect("found.trtexec == '/usr/src/tensorrt/bin/trtexec'"),
            {"edgefleet.jetson.trt_engine_info": {"name": "tiny"}, "register": "ours"},
            expect(
                "ours.engines[0].managed and ours.engines[0].loadable",
                "ours.engines[0].origin.version == '8.5.2'",
                "ours.engines[0].tensors.inputs[0].values() | list == ['x', 'fp32', [none, 8], 'chw']",
            ),
            {"edgefleet.jetson.trt_engine_info": {"path": "/opt/foreign.engine"}, "register": "foreign"},
            expect("foreign.engines[0].loadable == false and foreign.engines[0].header is none"),
            {
                "ansible.builtin.command": {
                    "argv": ["/usr/src/tensorrt/bin/trtexec", "--onnx={{ onnx }}", "--saveEngine=/opt/own.engine"]
                },
                "vars": {"onnx": f"{STORE}/private/files/{{{{ ours.engines[0].onnx_sha256 }}}}"},
            },
            {"edgefleet.jetson.trt_engine_info": {"path": "/opt/own.engine"}, "register": "own"},
            expect("own.engines[0].loadable and not own.engines[0].managed"),
            *(
                {"ansible.builtin.include_role": {"name": f"edgefleet.jetson.{role}"}}
                for role in ("tensorrt", "jetson_power")
            ),
            {"ansible.builtin.include_role": {"name": "edgefleet.jetson.trt_engines"}},
        ]
    )
    assert site.facts("xavier")["engines"]["tiny"]["warnings"] == [
        "optimization_level is left out: TensorRT 8.5.2 does not have it"
    ]


def test_a_store_that_cannot_be_trusted_or_is_newer_is_refused_untouched_and_a_refused_login_fails(make_site):
    site = make_site(**dict.fromkeys(("open", "newer", "linked", "later", "locked"), "orin-nano-jp6.2"))
    site.declare(trt_engines_models=[tiny_model(publish=["/opt/app/tiny.engine"])], rollout_allow_offline=True)
    site.declare("locked", ansible_user="stranger")
    site.on("open", "install", "-d", "-m", "777", STORE)
    site.on("newer", "install", "-d", STORE)
    site.on("newer", "tee", f"{STORE}/store.json", input='{"format": 2}')
    site.on("linked", "ln", "-s", "/etc", "/opt/app")
    facts = site.inventory / ".build_facts" / "later.json"
    facts.parent.mkdir()
    facts.write_text('{"format": 2}')
    before = {host: site.disk(host) for host in site.fleet.names}

    output = site.run(ok=False)

    assert "failed, untrusted_store (1): open" in output
    assert "failed, newer_format (2): newer, later" in output
    assert "failed, publish (1): linked" in output
    assert "failed, login (1): locked" in output
    assert {host: site.disk(host) for host in site.fleet.names} == before
    assert facts.read_text() == '{"format": 2}'
