"""`glsw devices`: what OpenGL there is, or what to install."""

import argparse
from typing import TYPE_CHECKING

from glsw.cli.arguments import Commands

if TYPE_CHECKING:
    from glsw.buffers.device import Device


def register(commands: Commands) -> None:
    summary = "list OpenGL devices, their limits and their kernels"
    parser = commands.add_parser("devices", help=summary, description=summary)
    parser.add_argument(
        "--check",
        action="store_true",
        help="run every self-test and timing, and print a report to paste into a bug report",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from glsw.buffers.contexts import each_device, no_device_error
    from glsw.threads import core_count

    report = None
    if arguments.check:
        from glsw.cli.checks import Report

        report = Report()
        report.versions()
    failures: list[str] = []
    count = 0
    for count, device in enumerate(each_device(failures), start=1):
        print(f"{count - 1}: {device.name}")
        for name, value in _facts(device).items():
            print(f"   {name + ':':<15}{value}")
        if report:
            report.device(device)
        device.close()
    print(f"cpu: {core_count()} cores, with SIMD")
    if report:
        report.cpu()
        report.end(failures)
    if count == 0:
        raise no_device_error(failures)


def _facts(device: "Device") -> dict[str, str]:
    from glsw.kernels.engine import kernel_names

    facts = {
        "kind": "software, on the CPU" if device.is_software else "GPU",
        "OpenGL": f"{device.driver}, through {device.route}",
        "kernels": ", ".join(kernel_names(device)) + " (the fastest first)",
        "textures": f"up to {device.max_texture_size:,} a side",
    }
    if device.has_compute:
        facts["shared memory"] = f"{device.shared_bytes // 1024} KB"
        facts["shuffles"] = f"{device.shuffle_width} lanes" if device.shuffle_width else "no"
        facts["16-bit floats"] = device.half_float_extension or "no"
    if free := device.free_bytes():
        facts["free memory"] = f"{free >> 20:,} MB"
    return facts
