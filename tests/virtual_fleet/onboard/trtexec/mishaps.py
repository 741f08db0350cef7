"""The ways in which a build goes wrong: the device's faults, and one real bug of the builder."""

from __future__ import annotations

import os
import signal
import sys
import time

from .. import bus, logs, state
from ..profiles import has_prefix
from .console import Failed, warn
from .options import Options

SHADER = "sm80_xmma_fprop_implicit_gemm_f16f16_f16f16_f16_nhwckrsc_nhwc_tilesize256x64x64_stage3_warpsize4x1x1_g1"
SMALLEST_WORKSPACE_MIB = 1


def _lose_power(after: str, reason: str, *, stay_off: bool) -> None:
    time.sleep(float(after))
    bus.request("cut-power", reason, stay_off)


def _hang() -> None:
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while True:
        signal.pause()


def strike(options: Options, version: str, *, fp16: bool, first_layer: str) -> None:
    """Returns if nothing stops this build."""
    board = state.profile().board
    level = options.integer("--builderOptimizationLevel", 3)
    workspace = options.pools.get("workspace", board.ram_mib)
    fragile = fp16 and has_prefix(version, "10.16") and board.soc.gpu == "Orin"

    if after := state.fault("dies-in-build"):
        os.unlink(f"{state.STATE}/faults/dies-in-build")
        _lose_power(after, "SYS_RESET_N", stay_off=True)
    if (after := state.fault("weak-module")) and (level >= 5 or (fragile and level >= 3)):
        _lose_power(after, board.soc.resets["watchdog"], stay_off=False)
    if state.fault("hung-build") is not None:
        _hang()
    time.sleep(float(state.fault("slow-build") or 0))
    if workspace > float(state.fault("oom-kill") or "inf"):
        logs.kernel(f"Out of memory: Killed process {os.getpid()} (trtexec) total-vm:{int(workspace) * 1024}kB")
        os.kill(os.getpid(), signal.SIGKILL)
    needed = float(state.fault("needs-workspace") or SMALLEST_WORKSPACE_MIB)
    if workspace < needed:
        warn(
            "[TRT] UNSUPPORTED_STATE: Skipping tactic 0 due to insufficient memory on requested size of "
            f"{int(needed * 2**20)} detected for tactic 0x0000000000000000."
        )
        raise Failed(
            "Error[10]: IBuilder::buildSerializedNetwork: Error Code 10: Internal Error "
            f"(Could not find any implementation for node {{ForeignNode[{first_layer}]}}.)"
        )
    if fragile and level < 3:
        print(f"Linkable shader {SHADER}_linkable doesn't have base shader {SHADER}", file=sys.stderr)
        raise Failed(
            "Error[1]: Unexpected exception KTM assertion failure: "
            "/_src/externals/ktm/src/caskTimingModels/convolutionTimingModel.cpp:65  shader != nullptr"
        )
    under = state.fault("build-fails")
    if under == "" or (under and has_prefix(version, under)):
        raise Failed(
            "Error[2]: [convBaseBuilder.cpp::createConvolution::259] Error Code 2: Internal Error (Assertion "
            "isOpConsistent(convolution.get()) failed. Cask convolution isConsistent check failed.)"
        )
