//! Plants faults in plans, and has the verifier reject each one that does harm.
//!
//! A mutant does harm if its code, which is generated without the verifier, gives other results in the kernel
//! interpreter or strays from its buffers. `OLC_SEEDS=100..5000` runs other seeds than the first few, and
//! `--nocapture` shows the counts.

#![cfg(unix)]

mod faults;
mod models;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;
use olc_ir::plan::Plan;
use olc_passes::verify::{Reason, verify_plans};
use olc_passes::{Bundle, Excerpt, Ir, Lowered, Options, lower, lower_until, run_excerpts};
use olc_targets::Target;
use olc_tests::graphs::{Case, Family, every_target};

use self::faults::FAULTS;
use self::models::MODELS;

const FAMILIES: [Family; 10] = [
    Family::Movement,
    Family::Reductions,
    Family::Products,
    Family::Convolutions,
    Family::Networks,
    Family::Attention,
    Family::Control,
    Family::Mixed,
    Family::Strides,
    Family::Quantised,
];

/// A longer graph only takes longer to run, and a mutant has one fault.
const STEPS: usize = 4;
/// The most elements in a graph's tensors, which keeps the kernel interpreter quick.
const MOST_ELEMENTS: i64 = 6_000;
/// After so many seconds, a mutant is taken to run for ever.
const PATIENCE: u32 = 300;

unsafe extern "C" {
    fn fork() -> i32;
    fn waitpid(process: i32, status: *mut i32, options: i32) -> i32;
    fn alarm(seconds: u32) -> u32;
    fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    fn _exit(status: i32) -> !;
}

fn seeds(usual: u64) -> Range<u64> {
    let Ok(text) = std::env::var("OLC_SEEDS") else { return 0..usual };
    let bounds = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    bounds.expect("OLC_SEEDS has the form 100..5000")
}

/// Whether `test` returns true. It runs in a process of its own, since a stray access ends that.
fn passes_apart(test: impl FnOnce() -> bool) -> bool {
    const SIGSEGV: i32 = 11;
    extern "C" fn strayed(_: i32) {
        // SAFETY: it may be called in a signal handler.
        unsafe { _exit(1) }
    }
    // SAFETY: the child takes no lock of another thread but the allocator's, which `fork` keeps usable. It
    // ends without returning, and the parent waits for just that child.
    unsafe {
        let child = fork();
        assert!(child >= 0, "no process can be started");
        if child == 0 {
            alarm(PATIENCE);
            signal(SIGSEGV, strayed);
            _exit(i32::from(!catch_unwind(AssertUnwindSafe(test)).unwrap_or(false)));
        }
        let mut status = 0;
        assert_eq!(waitpid(child, &raw mut status, 0), child);
        status == 0
    }
}

/// The graph of a seed: a random one, or now and then one of the models.
fn case(seed: u64) -> Case {
    let kinds = (FAMILIES.len() + MODELS.len()) as u64;
    let kind = (seed % kinds) as usize;
    let Some(family) = FAMILIES.get(kind.wrapping_sub(MODELS.len())) else { return MODELS[kind]() };
    let is_small = |case: &Case| {
        let counts = case.graph.values.values().map(|info| info.count().evaluate(&mut |_| 8).abs());
        counts.sum::<i64>() <= MOST_ELEMENTS
            && case.runs.iter().flatten().all(|input| input.len() as i64 <= MOST_ELEMENTS)
    };
    let cases = (seed * 1000..).map(|seed| family.case(seed, STEPS));
    cases.into_iter().find(is_small).expect("the seeds do not end")
}

fn target(seed: u64) -> Target {
    let mut targets = every_target();
    targets.swap_remove(Rng::with_seed(seed).usize(..targets.len()))
}

fn plan(case: &Case, options: &Options) -> Plan {
    match lower_until(case.graph.clone(), &Bundle::of(options), "memory".parse().unwrap()).unwrap() {
        Ir::Plans(plans) => plans[0].clone(),
        _ => unreachable!("memory is planned in a plan"),
    }
}

/// Puts the code of `plan` in the place of that which `lowered` has.
fn generate(lowered: &mut Lowered, plan: Plan, options: &Options) {
    let passes = ["generate", "legalise"].map(|name| Excerpt::Pass(name.parse().unwrap()));
    let Ir::Program(program) =
        run_excerpts(Ir::Plans(Arc::new(vec![plan])), &passes, options, |_| ()).unwrap()
    else {
        unreachable!("these passes give a program")
    };
    lowered.program = program;
}

#[derive(Clone, Copy, Default)]
struct Counts {
    planted: usize,
    harmful: usize,
    /// Of the harmful ones: those that stop the compilation, and those whose runs a check stops before the harm.
    rejected: usize,
    stopped: usize,
    /// Those that did no harm in these runs, and are rejected all the same.
    harmless_rejected: usize,
}

#[test]
fn the_verifier_rejects_each_harmful_fault() {
    let mut counts = [Counts::default(); FAULTS.len()];
    let mut missed = Vec::new();
    for seed in seeds(13) {
        let mut case = case(seed);
        // The runs that need a general form would take another plan.
        case.graph.general = None;
        let target = target(seed);
        let options = case.options(&target);
        let mut lowered = lower(case.graph.clone(), &options).unwrap();
        let sound = plan(&case, &options);
        let expected = case.interpret(&lowered, &target);
        let mut rng = Rng::with_seed(seed);
        for ((name, plant), counts) in FAULTS.iter().zip(&mut counts) {
            let mut mutant = sound.clone();
            if plant(&mut mutant, &mut rng).is_none() {
                continue;
            }
            let mut checked = mutant.clone();
            let verdict = verify_plans(vec![(&mut checked, &options.machine)], lowered.weights.size);
            let is_harmless = passes_apart(|| {
                generate(&mut lowered, mutant, &options);
                case.interpret(&lowered, &target) == expected
            });
            counts.planted += 1;
            counts.harmful += usize::from(!is_harmless);
            let is_stopped = || {
                generate(&mut lowered, checked, &options);
                let is_refused = |run: &Result<_, String>| {
                    run.as_ref().is_err_and(|why| why.starts_with("internal error"))
                };
                case.interpret(&lowered, &target)
                    .iter()
                    .zip(&expected)
                    .all(|(run, expected)| run == expected || is_refused(run))
            };
            match verdict {
                Err(_) if is_harmless => counts.harmless_rejected += 1,
                Err(_) => counts.rejected += 1,
                Ok(_) if is_harmless => {}
                Ok(_) if passes_apart(is_stopped) => counts.stopped += 1,
                Ok(_) => missed.push(format!("{name} with seed {seed}")),
            }
        }
    }
    println!("{:24} planted  harmful  rejected  stopped in the run  harmless but rejected", "fault");
    for ((name, _), Counts { planted, harmful, rejected, stopped, harmless_rejected }) in
        FAULTS.iter().zip(counts)
    {
        println!("{name:24} {planted:7}  {harmful:7}  {rejected:8}  {stopped:18}  {harmless_rejected:21}");
    }
    assert!(missed.is_empty(), "the verifier lets these through: {missed:#?}");
    let [planted, harmful] =
        counts.iter().fold([0, 0], |[a, b], counts| [a + counts.planted, b + counts.harmful]);
    assert!(2 * harmful > planted, "only {harmful} of {planted} faults do harm");
}

/// The other side of it: a sound plan is proved whole, wherever tuning takes its schedules.
#[test]
fn each_schedule_that_tuning_reaches_is_proved() {
    const MOVES: usize = 6;
    const THREADS: usize = 4;
    for seed in seeds(13) {
        let case = case(seed);
        let mut options = case.options(&target(seed));
        let mut rng = Rng::with_seed(seed);
        let mut unproved = None;
        for _ in 0..MOVES {
            let lowered = lower(case.graph.clone(), &options);
            let lowered =
                lowered.unwrap_or_else(|error| panic!("seed {seed} with {:?}: {error:?}", options.schedules));
            // Those of the graph are the same for any schedule.
            let checks = lowered.verified.checked.iter().filter(|check| check.reason == Reason::NotProved);
            let checks: Vec<String> = checks.map(|check| check.claim.clone()).collect();
            assert_eq!(
                *unproved.get_or_insert(checks.clone()),
                checks,
                "seed {seed} with {:?}",
                options.schedules
            );
            for knob in lowered.kernels.iter().flat_map(|kernel| &kernel.schedules) {
                if let Some(next) = rng.choice(knob.moves(&knob.value, THREADS)) {
                    options.schedules.insert(knob.key.clone(), next.value);
                }
            }
        }
    }
}

/// Nothing of a sound plan is left to a run, in graphs of any length.
#[test]
fn the_plans_of_random_graphs_are_proved_whole() {
    let mut failed = Vec::new();
    for seed in seeds(4) {
        for family in FAMILIES {
            let case = family.case(seed, usize::MAX);
            let options = case.options(&target(seed << 8 | family as u64));
            let problem = match verify_plans(vec![(&mut plan(&case, &options), &options.machine)], usize::MAX)
            {
                Ok(reports) => reports[0].checked.first().map(|check| check.claim.clone()),
                Err(fault) => Some(fault.to_string()),
            };
            if let Some(problem) = problem {
                eprintln!("{family:?}, seed {seed}: {problem}");
                failed.push((family, seed));
            }
        }
    }
    assert!(failed.is_empty(), "these are not proved: {failed:?}");
}

/// Vectors along a window start where its padding ends, so their last lanes would pass the end of a panel.
#[test]
fn vectors_that_a_guard_delays_read_no_packed_constant() {
    let case = models::constant_signal();
    let target = Target::named("avx2").unwrap();
    let mut options = case.options(&target);
    let key = case.lower(&target).unwrap().kernels[0].schedules[0].key.clone();
    options.schedules.insert(key, "vector i1 8x1; order i0".into());
    let [usual, delayed] = [case.options(&target), options].map(|options| {
        let lowered = lower(case.graph.clone(), &options).unwrap();
        assert!(lowered.verified.checked.is_empty());
        case.interpret(&lowered, &target).remove(0).unwrap().remove(0)
    });
    assert_eq!(case.difference(&delayed, &usual), None);
}
