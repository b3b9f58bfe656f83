//! Moves the axis of a sort to the end, between two transposes, unless each lane of a vector can sort a row.
//!
//! Needs to come before inlining, which moves the transposes into their neighbours. Leaves only sorts along the
//! last axis, and those that [can run abreast](can_run_abreast).

use olc_ir::Expr;
use olc_ir::graph::{Graph, Op, Value};

/// The most keys that a lane picks. Each takes two registers.
const MOST_PICKED: i64 = 16;
/// The bytes of a lane, which a key must fit.
const LANE_BYTES: usize = 4;
/// With fewer neighbouring rows than this, even the narrowest vector would have idle lanes.
const FEWEST_ABREAST: i64 = 4;

/// Whether a sort picks so few `keys`, and such narrow ones, that each lane of a vector can sort a row.
pub fn can_run_abreast(graph: &Graph, keys: Value, count: &Expr) -> bool {
    graph.values[keys].dtype.bytes() <= LANE_BYTES && matches!(count.as_const(), Some(1..=MOST_PICKED))
}

pub fn run(graph: &mut Graph) {
    let outcome = graph.expand(&mut |builder, op| {
        let &Op::Sort { keys, axis, descending, output } = op else { return Ok(None) };
        let shape = builder.shape(output);
        let last = shape.len() - 1;
        let neighbours: Expr = shape[axis + 1..].iter().product();
        let fills_lanes = neighbours.as_const().is_none_or(|rows| rows >= FEWEST_ABREAST);
        if axis == last || (fills_lanes && can_run_abreast(&builder.graph, keys, &shape[axis])) {
            return Ok(None);
        }
        let mut order: Vec<usize> = (0..=last).collect();
        order.swap(axis, last);
        let transposed = builder.transpose(keys, &order)?;
        let sorted = builder.sort(transposed, last, &shape[axis], descending)?;
        builder.transpose(sorted, &order).map(Some)
    });
    outcome.expect("a transpose is as large as a tensor that exists");
}
