//! Maps whose time all goes to their innermost loop, so that what is done once for each row costs nothing.

use olc_ir::plan::{Body, Schedule, Vectors};

use crate::estimate;

/// The fewest positions of such a row.
const LONG_ROW: f64 = 512.0;

/// Whether `body` has no fold, and its innermost loop is a long one of whole rows of vectors.
pub fn are_long(body: &Body, schedule: &Schedule) -> bool {
    let innermost = schedule.vector.filter(|vector| schedule.order.last() == Some(&vector.axis));
    let transposes =
        |vector: Vectors| schedule.jam.is_some_and(|jam| jam.count == vector.lanes) && vector.count == 1;
    let is_long = |vector: Vectors| estimate::size(&body.extents[vector.axis]) >= LONG_ROW;
    body.folds().next().is_none() && innermost.is_some_and(|vector| is_long(vector) && !transposes(vector))
}

