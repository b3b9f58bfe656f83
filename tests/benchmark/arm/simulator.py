"""Asks llvm-mca for the cycles that loops take."""

import json
import re
import shutil
import subprocess

# Versions before 19 take every Neoverse for an older core, and say nothing.
VERSION = 22
ITERATIONS = 100


def find() -> str:
    for name in f"llvm-mca-{VERSION}", "llvm-mca":
        if path := shutil.which(name):
            banner = subprocess.run([path, "--version"], capture_output=True, text=True, check=True)
            if re.search(rf"version {VERSION}\.", banner.stdout):
                return path
    raise SystemExit(f"the estimates need llvm-mca {VERSION}, which is in Debian's llvm-{VERSION}")


def cycles(bodies: list[list[str]], core: str) -> list[float]:
    """For one iteration of each loop, in the steady state."""
    if not bodies:
        return []
    regions = ("# LLVM-MCA-BEGIN\n" + "\n".join(body) + "\n# LLVM-MCA-END\n" for body in bodies)
    views = ["--all-views=false", "--summary-view", "--json"]
    command = [find(), "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}", *views]
    result = subprocess.run(
        command, input="".join(regions), stdout=subprocess.PIPE, text=True, check=True
    )
    reports = json.loads(result.stdout)["CodeRegions"]
    return [report["SummaryView"]["TotalCycles"] / ITERATIONS for report in reports]
