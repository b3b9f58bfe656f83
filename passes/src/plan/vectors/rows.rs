//! Nests whose time all goes to their innermost loop, so that what is done once for each row costs nothing.

use olc_ir::plan::{Body, Schedule, Vectors};

use crate::estimate;

/// The fewest positions of such a row.
pub const LONG_ROW: f64 = 512.0;

/// The vectors of a schedule, if they lie along its innermost loop and that is long.
pub fn long_vectors(body: &Body, schedule: &Schedule) -> Option<Vectors> {
    let innermost = schedule.vector.filter(|vector| schedule.order.last() == Some(&vector.axis));
    innermost.filter(|vector| estimate::size(&body.extents[vector.axis]) >= LONG_ROW)
}

/// Whether `body` has no fold, and its innermost loop is a long one of whole rows of vectors.
pub fn are_long(body: &Body, schedule: &Schedule) -> bool {
    let transposes =
        |vector: Vectors| schedule.jam.is_some_and(|jam| jam.count == vector.lanes) && vector.count == 1;
    body.folds().next().is_none() && long_vectors(body, schedule).is_some_and(|vector| !transposes(vector))
}
