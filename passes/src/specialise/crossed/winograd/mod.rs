//! Winograd's minimal filtering of a 3x3 convolution of bytes, in integers and with no rounding.
//!
//! The transformed image and weights are pairs of 16-bit integers, and their products are crossed sums. The
//! result comes out as a known multiple of the convolution's sum, modulo 2^32, from which that sum is recovered.

mod cost;
mod layer;
mod stages;
mod transforms;

use olc_ir::Machine;
use olc_ir::graph::Compute;

use self::layer::Layer;
use super::product::Product;
use crate::rewrite::Tables;

/// The last of the computes that take the product's place, if they are faster than it. It adds the others.
pub fn if_faster(tables: &mut Tables, product: &Product, machine: &Machine) -> Option<Compute> {
    let layer = Layer::find(product)?;
    let is_exact = |&tiles: &_| product.stays_within(tables.graph, transforms::greatest_exact_sum(tiles));
    let tiles = cost::faster_tiles(&layer, machine).into_iter().find(is_exact)?;
    Some(stages::write(tables, &layer, tiles))
}
