//! Multiplies bytes as 16-bit integers, on a machine that cannot sum their products exactly in one instruction.
//!
//! A [crossed](sum) sum takes four products with one multiplication of pairs. It is exact for any bytes, since no
//! step of it saturates. A 3x3 convolution may take [Winograd's algorithm](winograd) too, which is exact in integers.
//!
//! Needs epilogues to be fused for the last time. Leaves computes that widen each image and sum its own products,
//! and some may be equal.

mod cost;
mod direct;
mod pairs;
mod product;
mod sum;
mod winograd;

use olc_ir::Machine;
use olc_ir::graph::Graph;

use self::product::Product;
use crate::rewrite::replace_computes;

pub fn run(graph: &mut Graph, machine: &Machine, may_transform: bool) {
    replace_computes(graph, |tables, compute| {
        let product = Product::find(tables.graph, compute).filter(cost::is_large)?;
        if may_transform && let Some(transformed) = winograd::if_faster(tables, &product, machine) {
            return Some(transformed);
        }
        cost::is_faster_crossed(&product, machine).then(|| direct::write(tables, &product))
    });
}
