"""nvpmodel: reads /etc/nvpmodel.conf, writes sysfs, and asks for a reboot when the GPU's mask would change."""

from __future__ import annotations

import os
import sys
from types import SimpleNamespace

from . import arguments, state
from .sysfs import CPU, gpu_mask

CONF = "/etc/nvpmodel.conf"
STATUS = "/var/lib/nvpmodel/status"
MASK_NOT_SET = 4294967295
OPTIONS = "query|q mode|m= parse|p conf|f= verbose force"


def conf_text(profile: SimpleNamespace) -> str:
    """A synthetic configuration in NVIDIA's format."""
    board, soc = profile.board, profile.board.soc
    gating = "TPC" if soc.gpu_dir else "GPU"
    cores = range(board.cores)
    lines = ["# FORMAT:", "# < PARAM TYPE=PARAM_TYPE NAME=PARAM_NAME >", "# < POWER_MODEL ID=id_num NAME=mode_name >"]
    lines += ["", "< PARAM TYPE=FILE NAME=CPU_ONLINE >", *(f"CORE_{n} {CPU}/cpu{n}/online" for n in cores)]
    lines += ["", f"< PARAM TYPE=FILE NAME={gating}_POWER_GATING >", f"{gating}_PG_MASK {soc.mask_file}"]
    clocks = {f"{soc.cpu}_{n}": f"{CPU}/cpu{n}/cpufreq/scaling_" for n in cores}
    clocks["GPU"] = f"/sys/class/devfreq/{soc.devfreq[0]}/"
    for name, stem in clocks.items():
        lines += ["", f"< PARAM TYPE=CLOCK NAME={name} >", f"MAX_FREQ {stem}max_freq", f"MIN_FREQ {stem}min_freq"]
    for number, (name, online, cpu_cap, gpu_cap, mask) in enumerate(profile.modes):
        lines += ["", f"< POWER_MODEL ID={number} NAME={name} >"]
        lines += [f"CPU_ONLINE CORE_{n} {int(n < online)}" for n in cores]
        lines += [f"{gating}_POWER_GATING {gating}_PG_MASK {mask}"]
        for n in range(online):
            lines += [f"{soc.cpu}_{n} MIN_FREQ {soc.cpu_min}", f"{soc.cpu}_{n} MAX_FREQ {cpu_cap}"]
        lines += ["GPU MIN_FREQ 0", f"GPU MAX_FREQ {gpu_cap}"]
    lines += ["", "# mandatory section to configure the default power mode"]
    return "\n".join([*lines, f"< PM_CONFIG DEFAULT={board.default_mode} >", ""])


class Conf:
    def __init__(self, path: str) -> None:
        self.paths: dict[tuple[str, str], str] = {}
        self.names: dict[int, str] = {}
        self.rows: dict[int, list[list[str]]] = {}
        self.default = 0
        section, fields = "", {}
        for line in state.read(path).splitlines():
            words = line.strip("<> \t").split()
            if not words or line.lstrip().startswith("#"):
                continue
            if line.startswith("<"):
                section, fields = words[0], dict(word.split("=", 1) for word in words[1:])
                if section == "POWER_MODEL":
                    self.names[int(fields["ID"])] = fields["NAME"]
                    self.rows[int(fields["ID"])] = []
                elif section == "PM_CONFIG":
                    self.default = int(fields["DEFAULT"])
            elif section == "PARAM":
                self.paths[fields["NAME"], words[0]] = words[1]
            elif section == "POWER_MODEL":
                self.rows[int(fields["ID"])].append(words)

    def knobs(self, mode: int) -> list[tuple[str, str, str, int]]:
        rows = [row for row in self.rows[mode] if (row[0], row[1]) in self.paths]
        return [(param, arg, self.paths[param, arg], int(value)) for param, arg, value in rows]

    def saved_mode(self) -> int | None:
        status = state.read(STATUS)
        return int(status[6:10]) if status[6:10].isdigit() and int(status[6:10]) in self.names else None


def _save(mode: int) -> None:
    state.write(STATUS, f"pmode:{mode:04}", end="")


def _apply(conf: Conf, mode: int) -> None:
    board = state.profile().board
    for param, arg, path, value in conf.knobs(mode):
        if arg.endswith("_FREQ"):
            low, high = (board.soc.gpu_min, board.gpu_max) if param == "GPU" else (board.soc.cpu_min, board.cpu_max)
            value = high if value < 0 else max(low, min(high, value))
        if param == "GPU" and not os.path.exists(path):
            continue
        if arg.endswith("_PG_MASK"):
            is_unset = board.soc.mask_prefix and state.fault("mask-not-set") is not None
            state.write(path, f"{board.soc.mask_prefix}{MASK_NOT_SET if is_unset else value}")
        else:
            state.write(path, value)
        if arg == "MIN_FREQ":
            state.write(path.replace("min_freq", "cur_freq"), value)
    online = sum(state.read(f"{CPU}/cpu{core}/online") == "1" for core in range(board.cores))
    state.write(f"{CPU}/online", f"0-{online - 1}")
    state.write(f"{CPU}/offline", f"{online}-{board.cores - 1}" if online < board.cores else "")
    _save(mode)


def apply_saved_mode() -> None:
    conf = Conf(CONF)
    saved = conf.saved_mode()
    if conf.names:
        _apply(conf, conf.default if saved is None else saved)


def _error(*lines: str, status: int = 255) -> int:
    for line in lines:
        print(f"NVPM ERROR: {line}", file=sys.stderr)
    return status


def _query(conf: Conf, verbose: bool) -> int:
    mode = conf.saved_mode()
    if mode is None:
        print("NVPM WARN: power mode is not set!")
        return 0
    print(f"{'NVPM VERB: Current mode: ' if verbose else ''}NV Power Mode: {conf.names[mode]}\n{mode}", flush=True)
    for param, arg, path, value in conf.knobs(mode) if verbose else []:
        wanted = 2**63 - 1 if value < 0 else value
        print(f"NVPM VERB: PARAM {param}: ARG {arg}: PATH {path}: REAL_VAL: {state.read(path)} CONF_VAL: {wanted}")
    if os.geteuid() and state.profile().release.major < 36:
        _error("Error opening /sys/kernel/nvpmodel_emc_cap/emc_iso_cap: 13")
    return 0


def _switch(conf: Conf, mode: int, force: bool) -> int:
    if mode not in conf.names:
        return _error(f"request for bad power mode {mode}")
    knobs = conf.knobs(mode)
    if os.geteuid():
        return _error(f"Error opening {knobs[0][2]}: 13", "failed to set power mode!")
    if all(gpu_mask() == value for _, arg, _, value in knobs if arg.endswith("_PG_MASK")):
        _apply(conf, mode)
        return 0
    if state.profile().release.major < 38:
        print("NVPM WARN: Golden image context is already created")
    if force:
        print("Automatically rebooting to reflect the mode change\nNVPM WARN: rebooting..", flush=True)
    else:
        print(f"NVPM WARN: Reboot required for changing to this power mode: {mode}")
        print("NVPM WARN: DO YOU WANT TO REBOOT NOW? enter YES/yes to confirm:", flush=True)
        answer = sys.stdin.readline() if sys.stdin else ""
        if not answer:
            return _error("bad input!", "optMask is 1, no request for power mode", status=234)
        if answer.strip() not in ("yes", "YES"):
            return 0
        print("NVPM WARN: rebooting", flush=True)
    from .bus import request

    _save(mode)
    request("reboot")
    return 0


def main(args: list[str]) -> int:
    options, operands = arguments.parse("nvpmodel", args, OPTIONS)
    path = options.get("conf", [CONF])[-1]
    conf = Conf(path)
    if not conf.names:
        return _error(f"Failed to parse {path}")
    if "verbose" in options:
        print(f"NVPM VERB: Config file: {path}\nNVPM VERB: parsing done for {path}")
    if "query" in options:
        return _query(conf, "verbose" in options)
    if "parse" in options:
        for number, name in conf.names.items() if "verbose" in options else []:
            print(f"NVPM VERB: POWER_MODEL: ID={number} NAME={name}")
        return 0
    if "mode" in options and options["mode"][-1].isdigit() and not operands:
        return _switch(conf, int(options["mode"][-1]), "force" in options)
    if "conf" in options and "mode" not in options:
        saved = conf.saved_mode()
        return _switch(conf, conf.default if saved is None else saved, "force" in options)
    return _error("bad input!", status=234)
