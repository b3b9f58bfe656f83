//! Moves the loads of a loop up, so that a core which runs in order does not wait for them.

use super::room::{Room, vectors_defined};
use crate::aarch64::inst::Inst;
use crate::regalloc::Purpose;

/// The instructions that pass while a load from the first-level cache is under way, and some to spare.
const LEAD: usize = 12;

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
        let to = from - passed;
        room.take(to..from, vectors);
        room.move_up(from, to);
        insts[to..=from].rotate_right(1);
    }
}
