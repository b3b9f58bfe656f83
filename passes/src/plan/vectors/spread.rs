//! Reads that spread a few neighbouring elements over a vector's lanes: one load and a shuffle.
//!
//! With them, several narrow groups of a convolution share a vector, where each alone would leave lanes idle.

use olc_ir::plan::{Body, Op};
use olc_ir::scalar::{AxisSet, Scalar};
use olc_ir::{Axis, DType, Expr};

use super::channels::is_interleaved;
use crate::lanes;

/// How far past the first lane's element each lane's lies, if all are within one vector of it.
/// `address` is that of lane `lane`.
pub fn picks(address: &Expr, lane: Axis, lanes: usize) -> Option<Vec<u8>> {
    let first = address.at(lane, &Expr::ZERO);
    let pick = |number: usize| {
        let distance = (address.at(lane, &(number as i64).into()) - &first).as_const()?;
        u8::try_from(distance).ok().filter(|&distance| usize::from(distance) < lanes)
    };
    (0..lanes).map(pick).collect()
}

/// Whether every vector along `axis` has such [`picks`], though `address` is not linear in it.
pub fn spreads(address: &Expr, axis: Axis, lanes: usize) -> bool {
    let lane = Axis::from_u32(AxisSet::CAPACITY as u32);
    let in_vector = || address.at(axis, &(Expr::from(axis) * lanes as i64 + lane));
    address.stride(axis).is_none() && picks(&in_vector(), lane, lanes).is_some()
}

/// Whether the lanes of every vector along `axis` lie at fixed places, and no further apart than channels do.
pub fn is_compact(address: &Expr, axis: Axis, lanes: usize) -> bool {
    let lane = Axis::from_u32(AxisSet::CAPACITY as u32);
    let in_vector = address.at(axis, &(Expr::from(axis) * lanes as i64 + lane));
    let at = |number: usize| in_vector.at(lane, &(number as i64).into());
    let is_near = |step: Expr| step.as_const().is_some_and(|step| step.abs() <= 1) || is_interleaved(&step);
    (1..lanes).all(|number| is_near(at(number) - at(number - 1)))
}

/// Whether whole vectors along `axis` can store, and read by [spreading](spreads) or as they lie.
pub fn fills_vectors(body: &Body, axis: Axis, lanes: usize, is_free: impl Fn(Scalar) -> bool) -> bool {
    let dependence = body.dependence();
    let readable = |(read, _, address): (Scalar, _, &Expr)| {
        let plain = address.stride(axis).is_some_and(|stride| stride == 0 || stride == 1);
        plain || is_free(read) || spreads(address, axis, lanes)
    };
    let simple = |(op, dtype): &(Op, DType)| match op {
        Op::When { .. } => false,
        Op::Read(..) => *dtype == DType::F32,
        _ => matches!(dtype, DType::F32 | DType::Bool),
    };
    // Masks that only a run decides would turn the loads into gathers.
    let guards = body.folds().flat_map(|(_, fold)| &fold.guards);
    let guards = guards.chain(body.stores.iter().flat_map(|store| &store.guards));
    body.axes.contains(&axis)
        && body.extents[axis].as_const().is_some()
        && !dependence.of_exprs(guards).contains(axis)
        && body.scalars.values().all(simple)
        && body.stores.iter().all(|store| store.index.stride(axis).is_some_and(|stride| stride == 1))
        && body.reads().all(readable)
}

/// Whether narrow lanes along `axis`, which is the innermost, can read and store by shuffles of bytes.
pub fn fills_narrow_vectors(body: &Body, axis: Axis, lanes: usize) -> bool {
    let addresses = body.reads().map(|(.., address)| address);
    lanes::likely_axes(body).any(|likely| likely == axis)
        && lanes::narrowest(body, axis).is_some()
        && addresses
            .chain(body.stores.iter().map(|store| &store.index))
            .all(|address| is_compact(address, axis, lanes))
}
