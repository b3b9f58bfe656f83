"""Times olc's WebAssembly beside onnxruntime-web, on one thread in Node, and writes its tables."""

import gzip
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness.arguments import ROOT
from harness.case import Case
from harness.compiler import Compiler
from harness.web import Loaded, Node

from .engines import require_outputs
from .page import machine
from .page.blocks import fill
from .race import OLC
from .tables import Table, milliseconds, number, ratio
from .turns import Pace, Times, take_turns

PAGE = "docs/webassembly.md"
CASES = ["models/resnet18", "models/mobilenetv3", "models/minilm", "models/minilm_int8"]
PEER = "onnxruntime-web"
PEER_VERSION = "1.31.1"
PACKAGES = ROOT / "target/benchmark-javascript"
# Both engines get the optimising compiler at once, so that no round waits for it.
WARM = "--no-liftoff"
STARTS = 5

Load = Callable[[Node], Loaded]


def write(cases: list[Case], compiler: Compiler, nodes: list[str], pace: Pace, out: Path) -> None:
    """Writes the page under `out`. Start-up is timed in the first of the `nodes`."""
    if not (PACKAGES / "node_modules" / PEER).exists():
        install = ["npm", "install", "--silent", "--prefix", str(PACKAGES)]
        subprocess.run([*install, f"{PEER}@{PEER_VERSION}"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        loads = {case: _loads(case, compiler, Path(folder, f"{case.name}.wasm")) for case in cases}
        blocks = {
            "machine": machine.describe(compiler.olc, _without_nodes(sys.argv[1:]), {}),
            "speed": "\n\n".join(_speed(loads, node, pace) for node in nodes),
            "start up": _start_up(loads, nodes[0]),
            "sizes": _sizes(cases, compiler, Path(folder)),
        }
    text = fill((ROOT / PAGE).read_text(), blocks)
    (out / PAGE).parent.mkdir(parents=True, exist_ok=True)
    (out / PAGE).write_text(text)
    print(f"\nwrote {out / PAGE}")


def _without_nodes(arguments: list[str]) -> list[str]:
    """Their paths are one machine's, and the tables name their versions."""
    pairs = zip(["", *arguments], arguments, strict=False)
    return [word for before, word in pairs if before != "--node" and not word.startswith("--node")]


def _version(node: str) -> str:
    return "Node " + subprocess.check_output([node, "--version"], text=True).strip().lstrip("v")


def _loads(case: Case, compiler: Compiler, module: Path) -> dict[str, Load]:
    compiler.pinned_to(case.data_set(0).inputs).compile(case.model, module)
    return {
        OLC: lambda node: node.load(module),
        PEER: lambda node: node.load_in_peer(case.model, PACKAGES),
    }


def _first_result(case: Case, load: Load, node: Node) -> float:
    """The seconds that loading and one run take."""
    data_set = case.data_set(0)
    loaded = load(node)
    run = node.run(data_set.inputs)
    require_outputs(case, run.outputs, data_set)
    return loaded.seconds + run.seconds


def _warm(case: Case, load: Load, program: str) -> Callable[[], object]:
    node = Node(WARM, program=program)
    _first_result(case, load, node)
    return node.repeat


def _speed(loads: dict[Case, dict[str, Load]], node: str, pace: Pace) -> str:
    table = Table(f"In {_version(node)}", "olc (ms)", f"{PEER} {PEER_VERSION} (ms)", "Speed-up")
    speedups = []
    for case, own in loads.items():
        starts = {engine: partial(_warm, case, load, node) for engine, load in own.items()}
        times = take_turns(dict(starts), pace)
        if times.failures:
            raise SystemExit(f"{case.name}: {times.failures}")
        speedups.append(statistics.median(times.ratios(PEER, OLC)))
        table.add(case.name, *(milliseconds(times, engine) for engine in own), ratio(speedups[-1]))
    table.add("Geometric mean", "", "", ratio(statistics.geometric_mean(speedups)))
    return str(table)


def _start_up(loads: dict[Case, dict[str, Load]], program: str) -> str:
    table = Table(f"In {_version(program)}", "olc (ms)", f"{PEER} (ms)", "olc's share")
    for case, own in loads.items():
        times = Times({engine: [] for engine in own})
        for _ in range(STARTS):
            for engine, load in own.items():
                with Node(program=program) as node:
                    times.rounds[engine].append(_first_result(case, load, node))
        cells = [milliseconds(times, engine) for engine in own]
        table.add(case.name, *cells, ratio(times.ratio(OLC, PEER)))
    return str(table)


def _sizes(cases: list[Case], compiler: Compiler, folder: Path) -> str:
    table = Table("Model", "Code and loader (KB)", "With gzip (KB)", "Weights (MB)", "ONNX (MB)")
    module = folder / "model.wasm"
    weights = folder / "model.weights"
    for case in cases:
        pinned = compiler.pinned_to(case.data_set(0).inputs)
        pinned.with_flags("--weights", str(weights)).compile(case.model, module)
        files = [path.read_bytes() for path in (module, module.with_suffix(".mjs"))]
        code = [sum(map(len, files)), sum(len(gzip.compress(file)) for file in files)]
        onnx_files = case.folder.glob("model.onnx*")
        data = [weights.stat().st_size, sum(path.stat().st_size for path in onnx_files)]
        table.add(case.name, *(number(n / 1e3) for n in code), *(number(n / 1e6) for n in data))
    return str(table)
