//! Compiled code against the interpreter, on seeded random graphs.
//!
//! `OLC_SEEDS=100..5000` runs other seeds than the first few. A stray access ends the process:
//! with `--nocapture`, the last line then names the seed.

use std::ops::Range;
use std::panic::catch_unwind;

use olc_targets::Target;
use olc_tests::graphs::{Family, targets};

fn seeds(usual: u64) -> Range<u64> {
    let Ok(text) = std::env::var("OLC_SEEDS") else { return 0..usual };
    let bounds = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    bounds.expect("OLC_SEEDS has the form 100..5000")
}

/// One target of each vector width. Those of the same width take turns.
fn targets_for(seed: u64) -> Vec<&'static Target> {
    let widths = targets().chunk_by(|a, b| a.machine().vector_bits == b.machine().vector_bits);
    widths.map(|alike| &alike[seed as usize % alike.len()]).collect()
}

/// What is wrong with the first `steps` steps of a graph.
fn fault(family: Family, seed: u64, steps: usize) -> Option<String> {
    let case = family.case(seed, steps);
    let compare = || case.compare(targets_for(seed), |got, expected| case.difference(got, expected));
    let problem =
        catch_unwind(std::panic::AssertUnwindSafe(compare)).unwrap_or(Err("it panics".into())).err()?;
    Some(format!("{family:?} fails with seed {seed}: {problem}\n{}", case.graph))
}

fn check(family: Family, usual: u64) {
    let fails = |&seed: &u64| {
        eprintln!("{family:?}, seed {seed}");
        let Some(whole) = fault(family, seed, usize::MAX) else { return false };
        eprintln!("{}", (1..9).find_map(|steps| fault(family, seed, steps)).unwrap_or(whole));
        true
    };
    let failed: Vec<u64> = seeds(usual).filter(fails).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

macro_rules! families {
    ($($name:ident: $family:ident, $seeds:literal;)*) => {$(
        #[test]
        fn $name() {
            check(Family::$family, $seeds);
        }
    )*};
}

families! {
    movement: Movement, 30;
    reductions: Reductions, 30;
    products: Products, 20;
    convolutions: Convolutions, 15;
    networks: Networks, 6;
    attention: Attention, 10;
    control: Control, 20;
    mixed: Mixed, 20;
}
