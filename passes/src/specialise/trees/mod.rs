//! Chooses how each forest finds its leaves, always without a branch in the code.
//!
//! Needs rows to have been cut into blocks, which is easier while a forest is one node. Nothing is fused afterwards, so
//! it writes its computes as they are to run. Leaves only forests that can be planned as the [`binned`] routine.
//!
//! A forest's branches become [`splits`] on integer [`keys`]. The trees that the routine does not take form [`groups`]
//! of like size. To [`evaluate`] them, each group is a [`scan`], a [`walk`] or a run through the levels of
//! [`symmetric`] trees, which ends at its [`leaves`].

pub mod binned;
mod evaluate;
mod groups;
mod keys;
mod leaves;
mod scan;
mod splits;
mod symmetric;
mod walk;

use olc_ir::Machine;
use olc_ir::graph::{BuildError, Graph, Op};

use self::evaluate::Evaluation;
use crate::Error;

type Result<T> = std::result::Result<T, BuildError>;

/// Fails if a forest's table of weights would be too large.
pub fn run(graph: &mut Graph, machine: &Machine) -> std::result::Result<(), Error> {
    let outcome = graph.expand(&mut |builder, op| {
        let evaluation = Evaluation::of(&builder.graph, machine, op);
        evaluation.map(|evaluation| evaluation.build(builder)).transpose()
    });
    outcome.map_err(|BuildError(why)| Error::Limit(why))
}

/// About how many bytes of workspace each row will take within `op`, if it is a forest.
pub fn bytes_per_row(graph: &Graph, machine: &Machine, op: &Op) -> usize {
    Evaluation::of(graph, machine, op).map_or(0, |evaluation| evaluation.bytes_per_row())
}
