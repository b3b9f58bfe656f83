"""Makes the cases of some suites, and checks olc on each through the C interface.

Sizes stay open. Inputs are read-only, each buffer ends at an unreadable page, and the workspace
starts as NaN. A pool of threads must give the same bits as one thread.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial

from harness import arguments
from harness.check import check, check_emulated, check_wasm
from harness.compiler import Compiler
from harness.emulator import PROCESSORS, Emulator
from harness.process import in_parallel

from . import catalogue, gallery, refusals, resizes

# The suites that make no cases. Each module has `CHECKS` by their names, and `check` to run one.
DIRECT = {"gallery": gallery, "refusals": refusals, "resizes": resizes}
SECONDS_FOR_A_CASE = 300


def _options() -> argparse.Namespace:
    suites = {name: suite.holds for name, suite in catalogue.SUITES.items()}
    suites["gallery"] = "the pipelines of examples/images, as WebAssembly, against the interpreter"
    suites["refusals"] = "bad models, flags and inputs, each of which must give a clear error"
    suites["resizes"] = "image pipelines that resize like Pillow, OpenCV or torchvision"
    parser = argparse.ArgumentParser(
        "tests/suites/run",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:11}{holds}" for name, holds in suites.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("patterns", nargs="+", metavar="CASES", help="a suite, or a glob such as 'edges/conv*'")
    add("--flags", type=arguments.words, default=(), help="for olc compile: --flags='--cpu avx2'")
    add("--threads", type=arguments.positive, default=2, help="of the pool (default: 2)")
    elsewhere = parser.add_mutually_exclusive_group().add_argument
    elsewhere("--wasm", action="store_true", help="compile to WebAssembly, and run that in Node")
    elsewhere("--emulate", choices=PROCESSORS, help="compile for this Arm CPU, and run under qemu")
    add("--only-make", action="store_true", help="write the cases, and check nothing")
    arguments.add_olc(parser)
    arguments.add_cases_folder(parser)
    return parser.parse_args()


def main() -> int:
    options = _options()
    direct = {p: suite for p in options.patterns if (suite := arguments.suite_of(p)) in DIRECT}
    checks = [
        (suite, name)
        for pattern, suite in direct.items()
        for name in arguments.matching(pattern, DIRECT[suite].CHECKS)
    ]
    if direct and options.emulate:
        raise SystemExit(f"{', '.join(DIRECT)} cannot be emulated")
    recipes = catalogue.select([p for p in options.patterns if p not in direct])
    cases = catalogue.make(recipes, options.cases, refresh=True)
    if options.only_make:
        return 0

    olc = options.olc or arguments.build_olc(release=False)
    jobs: dict[str, Callable[[], str | None]] = {}
    check_case: Callable[..., str | None] = check_wasm if options.wasm else check
    if options.emulate:
        check_case = partial(check_emulated, emulator=Emulator.build(options.emulate))
    for name, case in cases.items():
        jobs[name] = partial(check_case, case, Compiler(olc, options.flags), options.threads)
    for suite, name in checks:
        jobs[f"{suite}/{name}"] = partial(DIRECT[suite].check, name, olc)
    failed = 0
    for name, problem in in_parallel(jobs, SECONDS_FOR_A_CASE):
        if problem:
            failed += 1
            print(f"{name}: {problem}", flush=True)
    print(f"{len(jobs) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
