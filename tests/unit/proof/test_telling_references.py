"""A reference that any engine would agree with is no reference."""

import numpy as np
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import Installation
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.preparation import prepare

from tests import networks


@pytest.mark.parametrize("check", [True, None])
def test_a_mask_that_hides_everything_is_lifted_and_the_wrong_engine_shows(gate, check):
    assert "got 0" in gate("padded", check=check).objections()
    assert gate("padded", check=check, layer_precisions="auto").objections() == ""


@pytest.mark.parametrize("name", ["masked", "negative", "pixels", "half_pixels"])
def test_inputs_are_found_on_which_the_output_follows_them(gate, name):
    engine = gate(name)
    assert (engine.objections(), engine.judge().not_checked) == ("", {})
    on_plain_noise = np.tile(np.arange(64.0), (1, 6, 1)) if name == "masked" else engine.outputs["y"] * 0
    assert engine.objections(y=on_plain_noise)


def test_noise_that_will_do_does_not_travel(gate):
    assert gate("columns").model.reference.inputs == {}


def test_an_output_stays_unchecked_if_it_speaks_only_where_the_others_overflow(gate):
    engine = gate("half_silent", check=None)
    judgement = engine.judge()
    assert list(judgement.relative_errors) == ["y", "anchors"]
    assert "a constant on every input that was tried. Give check.inputs" in judgement.not_checked["found"]
    assert engine.objections(found=engine.outputs["found"] + 1)


def test_a_declared_check_asks_for_inputs_and_needs_one_output_to_speak_on_them(gate, project):
    with pytest.raises(FleetError, match=r"half_silent: output found cannot be checked: .* Give check\.inputs"):
        gate("half_silent")
    assert gate("half_silent", check={"outputs": "y"}).objections() == ""

    project.arrays("grey.npz", image=np.random.default_rng(0).random((1, 3, 32, 32)))
    assert list(gate("half_silent", check={"inputs": "grey.npz"}).judge().not_checked) == ["found"]
    with pytest.raises(FleetError, match=r"a constant on check\.inputs\. Give others"):
        gate("pixels", check={"inputs": "grey.npz"})


@pytest.mark.parametrize(("name", "check"), [("half_silent", True), ("scores_lost", None)])
def test_an_engine_that_is_live_holds_up_no_other(project, name, check):
    declaration = project.declare(networks.write(project.directory, name, check=check))
    eleven = Installation("trtexec", "11.4.1", [])
    with pytest.raises(FleetError, match=name):
        prepare(declaration, eleven)
    assert prepare(declaration, eleven, built=[name]).order.models[0].converted
