//! Proves that a plan carries out its graph, for all sizes that a run accepts.
//!
//! It builds on the proof of the graph: each index lies in its dimension, and each element is written once. So
//! it is enough that each kernel makes the graph's own accesses, through views that keep elements apart, in
//! memory that still holds what is read. The few accesses that a plan adds are bounded one by one.
//!
//! The plan says what each part stands for, and nothing here works a choice out again. A witness that is
//! wrong can only make the proof fail.

mod checks;
mod claims;
mod kernel;
mod nest;
mod steps;
mod views;

use olc_ir::Machine;
use olc_ir::plan::Plan;

use crate::verify::{Fault, Report};

/// Verifies all the plans of one program, each for its machine, and adds to them the tests of what it cannot
/// prove. Their weights have so many bytes. Returns a report on each.
pub fn verify_plans(plans: Vec<(&mut Plan, &Machine)>, weights: usize) -> Result<Vec<Report>, Fault> {
    let findings = plans.iter().map(|(plan, machine)| steps::check(plan, machine, weights));
    let findings: Vec<_> = findings.collect::<Result<_, _>>()?;
    let mut plans: Vec<&mut Plan> = plans.into_iter().map(|(plan, _)| plan).collect();
    let has_tests = findings.iter().any(|found| !found.pending.is_empty());
    let failure = has_tests.then(|| checks::add_failure(&mut plans));
    Ok(findings.into_iter().zip(plans).map(|(found, plan)| found.apply(plan, failure)).collect())
}
