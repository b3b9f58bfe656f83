//! Has each fold whose 16-bit result is widened to f32 store it wide.
//!
//! Needs activations to be widened, and equal conversions to be shared. Leaves a conversion only where no fold can take it in.

use olc_ir::DType;
use olc_ir::graph::{Compute, Graph, ScalarOp};

use crate::rewrite::epilogue::{Credit, move_maps};

pub fn run(graph: &mut Graph) {
    move_maps(graph, is_widening, Credit::Readers);
}

/// Whether a map only widens each element where it is.
fn is_widening(map: &Compute) -> bool {
    match &map.scalars.values().collect::<Vec<_>>()[..] {
        [(ScalarOp::Read(_, index), DType::F16 | DType::BF16), (ScalarOp::Cast(_), DType::F32)] => {
            *index == map.stores[0].index
        }
        _ => false,
    }
}
