//! Improves the loads and stores of each block, before they have registers.

mod early;
mod pairs;
mod post_index;
mod room;

use self::room::Room;
use super::features::Feature;
use super::forms::neon;
use super::inst::Body;
use crate::regalloc::{Class, Liveness, RegisterFile};

pub fn improve(body: &mut Body, registers: &RegisterFile, features: &[Feature]) {
    // The small cores that came before I8MM wait long for a pair of vectors.
    let pairs_are_quick = features.contains(&Feature::I8mm);
    let liveness = Liveness::of(body);
    for id in 0..body.blocks.len() {
        let is_whole_loop = liveness.blocks[id].back_edge == Some(id + 1);
        let mut room = Room::of(body, &liveness, id, registers.of(Class::Vector).count());
        let insts = &mut body.blocks[id].insts;
        // Their dot products are slow enough to hide that.
        let has_dots = insts.iter().any(|inst| inst.form == neon::SDOT_LANE);
        pairs::merge(insts, &mut room, is_whole_loop && !pairs_are_quick && !has_dots);
        if is_whole_loop {
            early::hoist_loads(insts, &mut room);
            post_index::fold_steps(body, id, &liveness);
        }
    }
}
