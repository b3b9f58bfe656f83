//! Moves the loads of a loop up, so that a core which runs in order does not wait for them.

use super::room::{Room, vectors_defined};
use crate::aarch64::inst::Inst;
use crate::regalloc::Purpose;

/// The instructions that pass while a load from the first-level cache is under way, and some to spare.
const LEAD: usize = 12;
const LEAST_LEAD: usize = 3;

/// Loads keep their order, and pass no store.
pub fn hoist_loads(insts: &mut [Inst], room: &mut Room) {
    for from in 0..insts.len() {
        let load = &insts[from];
        let vectors = vectors_defined(load);
        if !load.form.is_load() || vectors == 0 {
            continue;
        }
        let can_pass = |&position: &usize| {
            let other = &insts[position];
            let is_barrier = other.form.is_load() || other.form.is_store() || other.purpose == Purpose::Flags;
            !is_barrier && !other.defined().any(|vreg| load.reads(vreg)) && room.has(position, vectors)
        };
        let passed = (0..from).rev().take(LEAD).take_while(can_pass).count();
        // A core starts one load at a time, and can do some arithmetic beside each.
        let follows_load = passed < from && insts[from - passed - 1].form.is_load();
        let to = from - passed + usize::from(follows_load && passed > LEAST_LEAD);
        room.take(to..from, vectors);
        room.move_up(from, to);
        insts[to..=from].rotate_right(1);
    }
}
