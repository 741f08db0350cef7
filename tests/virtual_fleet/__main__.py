"""The fleet's command line."""

import argparse
import subprocess
import sys

from . import FAULTS, PROFILES, Fleet, FleetError, local_repository, unavailable_reason

DEVICE_COMMANDS = {
    "exec": "run a command as root on a device",
    "reset": "pull the plug, and wait for the device to answer again",
    "off": "pull the plug and leave it out",
    "on": "boot a device that is off",
    "fault": "give a device a fault",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tests.virtual_fleet", description="Virtual Jetsons.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("check", help="say whether a fleet can run here")
    up = commands.add_parser("up", help="boot a new fleet and write its inventory")
    up.add_argument("--login", choices=["root", "operator"], default="root")
    up.add_argument("dir")
    up.add_argument("devices", nargs="+", metavar="NAME=PROFILE", help=", ".join(PROFILES))
    commands.add_parser("down", help="stop a fleet").add_argument("dir")
    repository = commands.add_parser("local-repo", help="write a local-repository package of a TensorRT")
    repository.add_argument("version")
    repository.add_argument("file")
    for name, purpose in DEVICE_COMMANDS.items():
        command = commands.add_parser(name, help=purpose)
        command.add_argument("dir")
        command.add_argument("name")
        if name == "exec":
            command.add_argument("argv", nargs=argparse.REMAINDER, metavar="-- COMMAND")
        elif name == "fault":
            command.add_argument("kind", metavar="KIND[=VALUE]", help=", ".join(["none", *FAULTS]))
    return parser


def _run(args: argparse.Namespace) -> int:
    if args.command == "check":
        reason = unavailable_reason()
        print(reason or "A virtual fleet can run here.")
        return int(reason is not None)
    if args.command == "up":
        devices = dict(device.partition("=")[::2] for device in args.devices)
        if len(devices) != len(args.devices):
            raise FleetError("two devices have the same name")
        print(Fleet.up(args.dir, devices, login=args.login).inventory)
        return 0
    if args.command == "local-repo":
        print(local_repository(args.version, args.file))
        return 0
    fleet = Fleet(args.dir)
    if args.command == "exec":
        if not args.argv:
            raise FleetError("exec needs a command")
        status = subprocess.run(fleet.command(args.name, args.argv), check=False).returncode
        return status if status >= 0 else 128 - status
    if args.command == "down":
        fleet.down()
    elif args.command == "fault":
        fleet.fault(args.name, args.kind)
    else:
        getattr(fleet, args.command)(args.name)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(_run(_parser().parse_args()))
    except FleetError as error:
        sys.exit(f"virtual fleet: {error}")
