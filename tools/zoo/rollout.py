"""Take a model through the headline command on the virtual fleet."""

from __future__ import annotations

from typing import Any

from tests.site import CHECKOUT, Site

PROFILES = {"ten": "orin-nano-jp6.2", "eleven": "agx-orin-jp7.2.2"}
_CURE = {"layer_precisions": "auto"}


def _run(site: Site, declared: dict[str, Any]) -> tuple[bool, str]:
    site.declare(trt_engines_models=[declared])
    process = site.start(str(CHECKOUT / "rebuild_engines.yml"), "-l", "orin_fleet")
    output = process.communicate()[0]
    return process.returncode == 0, output


def _cell(site: Site, host: str, name: str) -> str:
    engine = site.facts(host)["engines"][name]
    check, kept = engine["check"], engine["fp32_layers"]
    words = [f"live, error {max(check['relative_errors'].values()):.2g}"]
    words += [f"{len(kept)} layers in FP32"] if kept else []
    return ", ".join([*words, *(f"{output} not checked" for output in check["not_checked"])])


def roll_out(site: Site, declared: dict[str, Any]) -> tuple[dict[str, Any], list[str] | None]:
    """The declaration that went live and a cell for each of PROFILES, or None. A refusal is printed, and heeded."""
    passed, output = _run(site, declared)
    if not passed and "layer_precisions: auto" in output:
        print(next(line for line in output.splitlines() if "layer_precisions: auto" in line).strip())
        declared = {**declared, **_CURE}
        passed, output = _run(site, declared)
    if not passed:
        print(output)
        return declared, None
    return declared, [_cell(site, host, declared["name"]) for host in PROFILES]
