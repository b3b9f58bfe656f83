"""Describes the hardware, the versions and the command that the figures come from."""

import argparse
import datetime
import json
import platform
import re
import shlex
import subprocess
from importlib.metadata import version
from pathlib import Path

from harness.process import cpu_count

from ..tables import Table

EXTENSIONS = {
    "avx2": "AVX2",
    "avx_vnni": "AVX-VNNI",
    "avx512f": "AVX-512",
    "avx512_vnni": "AVX-512 VNNI",
    "avx512_bf16": "AVX-512 BF16",
}
PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "lleaves": "lleaves"}


def _cpu_info(key: str) -> str:
    match = re.search(rf"^{key}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else ""


def processor() -> str:
    flags = _cpu_info("flags").split()
    extensions = [name for flag, name in EXTENSIONS.items() if flag in flags]
    name = _cpu_info("model name") or platform.machine()
    return f"{name} with {', '.join(extensions)}" if extensions else name


def model_number() -> str:
    """A virtual machine often hides all else of its processor's name."""
    return f"family {_cpu_info('cpu family')}, model {_cpu_info('model')}"


def describe(olc: Path, arguments: list[str], peers: dict[str, str] = PEERS) -> str:
    """`peers` has the name to show for each of their packages."""
    limits = json.loads(subprocess.check_output([olc, "cpu", "--json"]))
    ram = limits["memory"][-1]["gigabytes_per_second"]
    is_virtual = "hypervisor" in _cpu_info("flags").split()
    versions = [subprocess.check_output([olc, "--version"], text=True).strip()]
    versions += [f"{name} {version(package)}" for package, name in peers.items()]

    table = Table("Measured on", str(datetime.date.today()), labels=2)
    table.add("Processor", f"{processor()} ({model_number()})")
    table.add("CPUs", f"{cpu_count()}{', of a virtual machine' if is_virtual else ''}")
    table.add("One core's limits", f"{limits['gflops']:.0f} GFLOP/s, and {ram:.1f} GB/s from RAM")
    table.add("Versions", ", ".join(versions))
    table.add("Command", f"`{shlex.join(['tests/benchmark/run', *_without_paths(arguments)])}`")
    return str(table)


def _without_paths(arguments: list[str]) -> list[str]:
    """Where things lie on one machine is of no use on another."""
    parser = argparse.ArgumentParser(add_help=False)
    for flag in "--cases", "--olc", "--output":
        parser.add_argument(flag)
    return parser.parse_known_args(arguments)[1]
