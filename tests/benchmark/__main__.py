"""Times olc. Run nothing else meanwhile.

Cases that are missing are made first. For most models, that downloads them and installs PyTorch.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from harness import arguments
from harness.case import Case
from harness.compiler import Compiler
from harness.web import NODE
from suites import catalogue

from . import arm, images, page, wasm
from .compare import Comparison, compare
from .engines import Setup, install_peers
from .race import OLC, Race
from .tables import RACE_COLUMNS, Table, race_cells, summary
from .turns import Pace


def _race(options: argparse.Namespace) -> bool:
    cases = _cases(options)
    compiler = Compiler(_olc(options), options.flags)
    setup = replace(_setup(options), only_avx2=options.avx2)
    install_peers()
    table = Table("Case", *RACE_COLUMNS)
    results = []
    for case in cases:
        with Race(case, _pace(options)) as race:
            results.append(race.run(race.olc_and_peers(compiler, setup)))
        table.add(case.name, *race_cells(results[-1]))
    print(f"\nOf the speed-ups, {summary(results)}.")
    return not any(OLC in result.times.failures for result in results)


def _compare(options: argparse.Namespace) -> bool:
    old = Compiler(options.old, options.old_flags)
    new = Compiler(options.new, options.new_flags)
    comparison = Comparison(old, new, _setup(options), _pace(options), options.limit)
    return compare(_cases(options), comparison)


def _page(options: argparse.Namespace) -> bool:
    if options.patterns and not options.output:
        raise SystemExit("a run of some cases would leave the page incomplete: give --output")
    cases = page.make_cases(options.patterns, options.cases)
    compiler = Compiler(_olc(options))
    install_peers()
    return page.write(cases, compiler, _pace(options), options.output or arguments.ROOT)


def _images(options: argparse.Namespace) -> bool:
    [model] = catalogue.make(catalogue.select([images.MODEL]), options.cases).values()
    images.write(Compiler(_olc(options)), model, _pace(options), options.output or arguments.ROOT)
    return True


def _wasm(options: argparse.Namespace) -> bool:
    if options.patterns != wasm.CASES and not options.output:
        raise SystemExit("a run of other cases would change the page's tables: give --output")
    compiler = Compiler(_olc(options))
    output = options.output or arguments.ROOT
    wasm.write(_cases(options), compiler, options.node or [NODE], _pace(options), output)
    return True


def _arm(options: argparse.Namespace) -> bool:
    compiler = Compiler(_olc(options), options.flags)
    request = arm.Request(options.cpu or ["neon-dot"], options.open, options.loops)
    return arm.report(_cases(options), compiler, request)


def _cases(options: argparse.Namespace) -> list[Case]:
    return list(catalogue.make(catalogue.select(options.patterns), options.cases).values())


def _olc(options: argparse.Namespace) -> Path:
    given: Path | None = options.olc
    return given or arguments.build_olc(release=True)


def _setup(options: argparse.Namespace) -> Setup:
    return Setup(options.threads, options.open)


def _pace(options: argparse.Namespace) -> Pace:
    return Pace(options.rounds, options.seconds)


def _add_shared(parser: argparse.ArgumentParser, pace: Pace, patterns: list[str]) -> None:
    add = parser.add_argument
    which = f"suites, or globs such as 'models/resnet*' (default: {' '.join(patterns) or 'all'})"
    add("patterns", nargs="*", default=patterns, metavar="CASES", help=which)
    _add_pace(parser, pace)


def _add_pace(parser: argparse.ArgumentParser, pace: Pace) -> None:
    add = parser.add_argument
    least = "the least in a race (default: %(default)s)"
    add("--rounds", type=arguments.positive, default=pace.rounds, help=least)
    add("--seconds", type=float, default=pace.seconds, help=least)
    arguments.add_cases_folder(parser)


def _add_setup(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=arguments.positive, default=1)
    parser.add_argument("--open", action="store_true", help="leave sizes open in every engine")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tests/benchmark/run", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("page", help="rewrite the figures of the manual and the README")
    command.set_defaults(execute=_page)
    _add_shared(command, Pace(rounds=11, seconds=1.5), [])
    arguments.add_olc(command)
    command.add_argument("--output", type=Path, metavar="FOLDER", help="write copies there instead")

    command = commands.add_parser("images", help="rewrite the figures of the gallery of pipelines")
    command.set_defaults(execute=_images)
    _add_pace(command, Pace(rounds=15, seconds=2))
    arguments.add_olc(command)
    command.add_argument("--output", type=Path, metavar="FOLDER", help="write a copy there instead")

    command = commands.add_parser("wasm", help="rewrite the figures beside onnxruntime-web")
    command.set_defaults(execute=_wasm)
    _add_shared(command, Pace(rounds=21, seconds=3), wasm.CASES)
    arguments.add_olc(command)
    add = command.add_argument
    add("--node", action="append", metavar="PROGRAM", help="a Node to race in; may be repeated")
    add("--output", type=Path, metavar="FOLDER", help="write a copy there instead")

    command = commands.add_parser("race", help="time olc beside ONNX Runtime and OpenVINO")
    command.set_defaults(execute=_race)
    _add_shared(command, Pace(rounds=15, seconds=3), ["models"])
    _add_setup(command)
    arguments.add_olc(command)
    add = command.add_argument
    add("--flags", type=arguments.words, default=(), help="for olc: --flags=--no-winograd")
    add("--avx2", action="store_true", help="hold olc and OpenVINO to AVX2")

    command = commands.add_parser("arm", help="estimate the hot loops on Arm cores, with llvm-mca")
    command.set_defaults(execute=_arm)
    add = command.add_argument
    add("patterns", nargs="+", metavar="CASES", help="suites, or globs such as 'models/resnet*'")
    add("--cpu", action="append", choices=arm.CORES, help="may be repeated (default: neon-dot)")
    add("--flags", type=arguments.words, default=(), help="for olc: --flags=--no-winograd")
    add("--open", action="store_true", help="leave sizes open")
    add("--loops", action="store_true", help="list each hot loop too")
    arguments.add_cases_folder(command)
    arguments.add_olc(command)

    command = commands.add_parser("compare", help="time two builds of olc against each other")
    command.set_defaults(execute=_compare)
    add = command.add_argument
    for side in "old", "new":
        add(side, type=arguments.program, metavar=side.upper(), help=f"the {side} compiler")
        add(f"--{side}-flags", type=arguments.words, default=(), metavar="FLAGS", help="for it")
    add("--limit", type=float, default=1.03, help="of new over old (default: %(default)s)")
    _add_shared(command, Pace(rounds=5, seconds=1.5), ["models"])
    _add_setup(command)
    return parser


if __name__ == "__main__":
    chosen = _parser().parse_args()
    sys.exit(0 if chosen.execute(chosen) else 1)
