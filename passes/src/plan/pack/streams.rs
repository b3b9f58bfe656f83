//! Chooses how wide the panels of a constant are.
//!
//! One core reads memory much faster along several streams than along one. So a register tile that is all that reads
//! its weights, as in a product with a few rows, has a panel for each of its vectors if they come from afar.

use olc_ir::Machine;
use olc_ir::plan::{BufferInfo, Format, Nest, Plan, Vectors};

use crate::estimate;
use crate::plan::schedule::LEAST_STREAMS;

#[derive(Clone, Copy)]
pub struct Streams {
    /// A constant of more bytes than this is not near when it is read.
    near_bytes: f64,
}

impl Streams {
    pub fn new(plan: &Plan, machine: &Machine) -> Self {
        let are_far = estimate::come_from_memory(estimate::weight_bytes(&plan.graph), machine);
        Self { near_bytes: if are_far { 0.0 } else { machine.l2 as f64 } }
    }

    /// For the streamed operand of `nest`, whose tile has these vectors.
    pub fn panel_width(self, nest: &Nest, vector: Vectors, operand: &BufferInfo) -> i64 {
        let reads_once = nest.contraction.as_ref().is_some_and(|roles| {
            let is_loaded = roles.blocks.is_empty() && roles.streamed.format != Format::Integers;
            is_loaded && roles.rows.iter().all(|&row| nest.loop_along(row).tiles() == 1)
        });
        let is_far = operand.is_constant() && estimate::size(&operand.bytes()) > self.near_bytes;
        if reads_once && is_far && nest.schedule.prefetch && vector.count >= LEAST_STREAMS {
            vector.lanes.into()
        } else {
            vector.width()
        }
    }
}
