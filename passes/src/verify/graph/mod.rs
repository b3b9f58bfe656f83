//! Verifies a graph, for each dimension and before any address is flattened: shapes agree, every access lies in its
//! tensor, and each element is written once. What cannot be proved is added to the graph as a check.

mod accesses;
mod data;
mod recipes;
mod repair;
mod rewrites;
mod shapes;
mod sites;
mod stores;
mod walk;

use cranelift_entity::PrimaryMap;
use olc_ir::graph::{Failure, Graph};
use rustc_hash::FxHashSet;

pub(crate) use self::data::Contents;
use super::prover::Prover;
use super::{Fault, Report};
use walk::Walk;

/// Follows one model through its passes, and remembers what it has decided.
pub struct GraphVerifier {
    prover: Prover,
    /// The hashes of the computes and the claims that the rewrites' results have had so far.
    seen: FxHashSet<u64>,
    /// A graph and its general form number their failures alike, so each is given those of the other.
    failures: PrimaryMap<Failure, String>,
}

impl GraphVerifier {
    /// `graph` must still hold its general form, if it has one.
    pub fn new(graph: &Graph) -> Self {
        let failures = graph.general.as_ref().map(|general| general.failures.clone()).unwrap_or_default();
        Self { prover: Prover::default(), seen: FxHashSet::default(), failures }
    }

    /// Proves what it can of a graph that no rewrite will change again, and adds checks of the rest to it.
    pub fn verify(&mut self, graph: &mut Graph) -> Result<Report, Fault> {
        let mut report = Report::default();
        for recipe in recipes::all(graph) {
            report.merge(recipes::verify(&mut self.prover, &recipe)?);
        }
        let mut walk = Walk::new(graph, &mut self.prover);
        walk.graph()?;
        report.merge(walk.report);
        let repairs = walk.repairs;
        graph.failures.extend(self.failures.values().skip(graph.failures.len()).cloned());
        repair::apply(graph, repairs);
        self.failures.extend(graph.failures.values().skip(self.failures.len()).cloned());
        Ok(report)
    }

    /// Looks for an access outside its tensor, in the computes and recipes that `pass` has changed.
    pub fn check_rewrite(&mut self, graph: &Graph, pass: &str) -> Result<(), Fault> {
        rewrites::check(graph, &mut self.prover, &mut self.seen).map_err(|fault| Fault {
            subject: format!("{} after the pass \"{pass}\"", fault.subject),
            ..fault
        })
    }
}
