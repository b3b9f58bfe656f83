//! Compiled code against the interpreter, on seeded random graphs. The code for this processor is run on
//! it, and that for every machine is run by the kernel interpreter. Plans are run by their own.
//!
//! `OLC_SEEDS=100..5000` runs other seeds than the first few. A stray access ends the process:
//! with `--nocapture`, the last line then names the seed, and a run of that seed alone prints its graph.

use std::ops::Range;
use std::panic::catch_unwind;

use olc_ir::graph::{self, Node};
use olc_ir::kernel::{Dot, Op, Stmt};
use olc_targets::{Architecture, Target};
use olc_tests::graphs::{Case, Engine, Family, every_target, targets, wasm_target};

fn seeds(usual: u64) -> Range<u64> {
    let Ok(text) = std::env::var("OLC_SEEDS") else { return 0..usual };
    let bounds = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    bounds.expect("OLC_SEEDS has the form 100..5000")
}

/// For the JIT, one target of each vector width. Those of the same width take turns. So do AArch64's in the
/// interpreter, which has all of x86-64's.
fn targets_for(engine: Engine, seed: u64) -> Vec<Target> {
    if engine == Engine::Interpreter {
        let (mut targets, arm): (Vec<_>, Vec<_>) = every_target()
            .into_iter()
            .partition(|target| target.platform().architecture == Architecture::X86_64);
        targets.extend([0, 2].map(|turn| arm[(seed as usize + turn) % arm.len()].clone()));
        targets.push(wasm_target());
        return targets;
    }
    let widths = targets().chunk_by(|a, b| a.machine().vector_bits == b.machine().vector_bits);
    widths.map(|alike| alike[seed as usize % alike.len()].clone()).collect()
}

/// What is wrong with the first `steps` steps of a graph.
fn fault(engine: Engine, family: Family, seed: u64, steps: usize) -> Option<String> {
    let case = family.case(seed, steps);
    let targets = targets_for(engine, seed);
    let compare = || case.compare(engine, &targets, |got, expected| case.difference(got, expected));
    let problem =
        catch_unwind(std::panic::AssertUnwindSafe(compare)).unwrap_or(Err("it panics".into())).err()?;
    Some(format!("{family:?} fails with seed {seed}: {problem}\n{}", case.graph))
}

fn check(engine: Engine, family: Family, usual: u64) {
    let fails = |&seed: &u64| {
        eprintln!("{family:?}, seed {seed}");
        if seeds(usual).count() == 1 {
            eprintln!("{}", family.case(seed, usize::MAX).graph);
        }
        let Some(whole) = fault(engine, family, seed, usize::MAX) else { return false };
        eprintln!("{}", (1..9).find_map(|steps| fault(engine, family, seed, steps)).unwrap_or(whole));
        true
    };
    let failed: Vec<u64> = seeds(usual).filter(fails).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

/// The targets take turns.
fn check_plans(family: Family, usual: u64) {
    let targets = every_target();
    for seed in seeds(usual) {
        let case = family.case(seed, usize::MAX);
        if let Err(problem) = case.compare_plan(&targets[seed as usize % targets.len()]) {
            panic!("{family:?} fails with seed {seed}: {problem}");
        }
    }
}

/// Whether the code of a graph for `target` holds a dot product of `kind`.
fn uses_dot(case: &Case, target: &Target, kind: Dot) -> bool {
    let mut found = false;
    for function in case.lower(target).unwrap().program.functions.values() {
        function
            .body
            .walk(&mut |stmt| found |= matches!(stmt, Stmt::Let(_, Op::Dot(own, ..)) if *own == kind));
    }
    found
}

/// Few random graphs suit these instructions, so this looks for some that do.
#[test]
fn each_dot_product_is_executed_on_any_host() {
    const GRAPHS: usize = 2;
    for (cpu, kind, family) in [
        ("avx512-vnni", Dot::U8_I8, Family::Quantised),
        ("avx2-vnni", Dot::U8_I8, Family::Quantised),
        ("avx2", Dot::U8_I8_INTO_I16, Family::Quantised),
        ("sse4.2", Dot::I16_I16, Family::Quantised),
        ("avx512-bf16", Dot::BF16_BF16, Family::Products),
    ] {
        let target = Target::named(cpu).unwrap();
        let cases = (0..2000).map(|seed| family.case(seed, 2));
        let suitable: Vec<Case> = cases.filter(|case| uses_dot(case, &target, kind)).take(GRAPHS).collect();
        assert_eq!(suitable.len(), GRAPHS, "too few graphs use {kind:?} on {cpu}");
        for case in suitable {
            let difference = |got: &_, expected: &_| case.difference(got, expected);
            assert_eq!(case.compare(Engine::Interpreter, [&target], difference), Ok(()), "{}", case.graph);
        }
    }
}

/// Few random graphs are large enough for a crossed sum, so this looks for some that are.
#[test]
fn crossed_sums_are_exact_on_every_machine() {
    const GRAPHS: usize = 4;
    let avx2 = Target::named("avx2").unwrap();
    let is_crossed = |case: &Case| case.lower(&avx2).unwrap().plan.to_string().contains("dot_i16_pairs");
    let cases = seeds(500).map(|seed| Family::Quantised.case(seed, 3));
    let suitable: Vec<Case> = cases.filter(is_crossed).take(GRAPHS).collect();
    assert!(!suitable.is_empty(), "no graph has a crossed sum");
    for case in suitable {
        let difference = |got: &_, expected: &_| case.difference(got, expected);
        assert_eq!(case.compare(Engine::Interpreter, &every_target(), difference), Ok(()), "{}", case.graph);
    }
}

/// Any group that a description offers is right, with any tiles, whatever the cost model thinks of it.
#[test]
fn groups_written_by_hand_change_no_result() {
    let mut written = 0;
    for family in [Family::Reductions, Family::Convolutions, Family::Networks, Family::Mixed] {
        for seed in seeds(6) {
            let mut case = family.case(seed, usize::MAX);
            let target = &targets()[seed as usize % targets().len()];
            let mut rng = fastrand::Rng::with_seed(seed);
            for site in case.groups(target) {
                let description = site.describe();
                let ways: Vec<&str> = description.split_once(": ").unwrap().1.split(", ").collect();
                let (members, shared) = rng.choice(ways).unwrap().split_once(" sharing ").unwrap();
                let mut schedule = format!("group {members}; shared {shared}; rows {}", rng.u8(1..6));
                let columns = (shared != "1").then(|| format!("; columns {}", rng.u8(1..10)));
                let extras =
                    columns.into_iter().chain(["; slide".into(), format!("; strips {}", rng.u8(1..8))]);
                schedule.extend(extras.filter(|_| rng.bool()));
                case.schedules.insert(site.key, schedule);
            }
            written += case.schedules.len();
            let verdict = case.compare(Engine::Jit, [target], |got, expected| case.difference(got, expected));
            assert_eq!(verdict, Ok(()), "{family:?}, seed {seed}, {:?}", case.schedules);
        }
    }
    assert!(written > 0, "no graph had a group to write");
}

#[test]
fn many_batches_of_rows_run_in_blocks() {
    const GRAPHS: u64 = 40;
    let joins = |node: &Node| matches!(&node.op, graph::Op::Loop(repeat) if !repeat.joined.is_empty());
    let has_blocks = |&seed: &u64| {
        let lowered = Family::Rows.case(seed, usize::MAX).lower(&targets()[0]).unwrap();
        lowered.planned.plan.graph.nodes.iter().any(joins)
    };
    let blocked = (0..GRAPHS).filter(has_blocks).count() as u64;
    assert!(5 * blocked >= GRAPHS, "only {blocked} graphs have blocks");
}

/// Where the least task is tiny, even short folds are cut into parts.
#[test]
fn folds_in_parts_change_no_result() {
    let computes = |case: &Case, target| case.lower(target).unwrap().graph.nodes.len();
    let mut cut = 0;
    for family in [Family::Reductions, Family::Products] {
        for seed in seeds(12) {
            eprintln!("{family:?} in parts, seed {seed}");
            let target = &targets()[seed as usize % targets().len()];
            let whole = Case { task_divisor: 1, ..family.case(seed, usize::MAX) };
            let before = computes(&whole, target);
            let case = Case { task_divisor: 1000, ..whole };
            cut += usize::from(computes(&case, target) > before);
            if let Err(problem) =
                case.compare(Engine::Jit, [target], |got, expected| case.difference(got, expected))
            {
                panic!("{family:?} in parts fails with seed {seed}: {problem}\n{}", case.graph);
            }
        }
    }
    assert!(cut > 0, "no graph had a fold to cut");
}

/// The passes and the verifier may rest on a range, and a run within it never asks for more than its ceilings.
fn check_ranges(family: Family, usual: u64) {
    let mut limited = 0;
    for seed in seeds(usual) {
        eprintln!("{family:?} with ranges, seed {seed}");
        let case = family.ranged_case(seed, usize::MAX);
        let target = &targets()[seed as usize % targets().len()];
        if let Err(problem) =
            case.compare(Engine::Jit, [target], |got, expected| case.difference(got, expected))
        {
            panic!("{family:?} with ranges fails with seed {seed}: {problem}\n{}", case.graph);
        }
        let ceilings = case.lower(target).unwrap().ceilings;
        limited += usize::from(ceilings.workspace.is_ok() && ceilings.outputs.iter().all(Result::is_ok));
    }
    assert!(10 * limited >= 9 * seeds(usual).count(), "only {limited} graphs have ceilings");
}

macro_rules! families {
    ($($name:ident: $family:ident, $compiled:literal, $interpreted:literal;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn on_this_processor() {
                check(Engine::Jit, Family::$family, $compiled);
            }

            #[test]
            fn on_every_machine() {
                check(Engine::Interpreter, Family::$family, $interpreted);
            }

            #[test]
            fn with_ranges() {
                check_ranges(Family::$family, $compiled / 2);
            }

            #[test]
            fn as_a_plan() {
                check_plans(Family::$family, $interpreted);
            }
        }
    )*};
}

// How many seeds the JIT and the interpreters each run.
families! {
    movement: Movement, 30, 6;
    reductions: Reductions, 30, 6;
    products: Products, 20, 6;
    convolutions: Convolutions, 15, 4;
    networks: Networks, 6, 1;
    attention: Attention, 10, 2;
    rows: Rows, 40, 8;
    control: Control, 20, 4;
    mixed: Mixed, 20, 4;
    strides: Strides, 40, 6;
    quantised: Quantised, 30, 6;
    pixels: Pixels, 40, 8;
}
