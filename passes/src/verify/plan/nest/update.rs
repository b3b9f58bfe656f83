//! That the points of an update which may touch one element keep their order.

use olc_ir::graph::Compute;
use olc_ir::plan::{Body, Nest};
use olc_ir::{Axis, Expr};

use super::digits::{Digits, Shares};
use crate::verify::Property::{NoRaces, Order};
use crate::verify::plan::claims::{Judge, Verdict, ensure};

/// How the tasks of a kernel may run.
#[derive(Clone, Copy, PartialEq)]
pub enum Tasks {
    InAnyOrder,
    /// They could not be proved independent.
    InTurn,
}

/// Whether points that differ along `axis` touch different elements of the target: every access of it has
/// the axis, and nothing else that varies, as its position in the same dimension.
fn separates(update: &Compute, axis: Axis) -> bool {
    let first = &update.stores[0];
    let reads = update.reads().filter(|(_, tensor, _)| *tensor == first.target).map(|(.., index)| index);
    let indices: Vec<&[Expr]> = update.stores.iter().map(|store| &store.index[..]).chain(reads).collect();
    let is_own = |(dimension, position): (usize, &Expr)| {
        !(position - axis).varies() && indices.iter().all(|index| index[dimension] == *position)
    };
    first.index.iter().enumerate().any(is_own)
}

/// `nest` must be known to [carry out](super::carries_out) `update`, whose unscheduled form is `form`.
pub fn keeps_order(judge: &mut Judge, nest: &Nest, update: &Compute, form: &Body) -> Verdict<Tasks> {
    let digits = Digits::new(judge, &nest.body, &nest.origin)?;
    let frame = digits.frame(judge, form, &Shares::new(), &[])?;
    let dependent: Vec<Axis> = update.axes.iter().copied().filter(|&axis| !separates(update, axis)).collect();
    let wanted = frame.digits_of(&dependent);
    let schedule = &nest.schedule;
    let mut found = digits.body.digits_of(&schedule.order);
    found.retain(|digit| wanted.contains(digit));
    ensure!(found == wanted, Order, "it reorders points that depend on each other");
    let is_dependent = |axis: Axis| digits.body.digits[axis].iter().any(|digit| wanted.contains(digit));
    let tiled = schedule.vector.map(|vector| vector.axis).into_iter().chain(schedule.jam.map(|jam| jam.axis));
    for axis in tiled {
        ensure!(
            !is_dependent(axis),
            Order,
            "a register tile joins points along {axis}, which depend on each other"
        );
    }
    judge.proved(Order);
    let outermost = schedule.order.iter().copied().find(|&axis| is_dependent(axis));
    let mut tasks = Tasks::InAnyOrder;
    for block in schedule.blocks.iter().filter(|block| is_dependent(block.axis)) {
        ensure!(Some(block.axis) == outermost, Order, "its blocks reorder points that depend on each other");
        tasks = Tasks::InTurn;
    }
    if tasks == Tasks::InAnyOrder {
        judge.proved(NoRaces);
    }
    Ok(tasks)
}
