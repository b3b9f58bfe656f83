//! Finds the most memory that any run needs, so that a caller can set it aside once.
//!
//! It needs verified plans. A ceiling is only a promise to the caller: the entry point still compares each size
//! with the room that it has, so no access rests on one.

mod limits;
mod loops;
mod result;
mod search;
mod walk;

use olc_ir::plan::Plan;
pub use result::{Ceiling, Ceilings, LargestTensor, Unbounded, WorkspaceBytes};

/// The ceilings that hold whichever of `plans` a run takes. Each plan's growing slots are given theirs.
pub(crate) fn run<'a>(plans: impl Iterator<Item = &'a mut Plan>) -> Ceilings {
    let each = |plan: &mut Plan| {
        let walk::Found { ceilings, growing } = walk::plan(plan);
        for (slot, most) in growing {
            plan.memory.slots[slot].most = Some(most);
        }
        ceilings
    };
    plans.map(each).reduce(Ceilings::join).expect("a bundle has a variant")
}
