//! Folds the step of a loop's pointer into the last access through it.

use crate::aarch64::encode::Mode;
use crate::aarch64::forms::syntax::Piece;
use crate::aarch64::forms::{Size, scalar};
use crate::aarch64::immediates::{is_pair_offset, is_unscaled_offset};
use crate::aarch64::inst::{Body, Inst};
use crate::regalloc::{BlockId, Liveness, Mention, Role, VReg};

/// Whether an instruction accesses the memory at `pointer` itself, and could then add `step` to that.
fn can_step(inst: &Inst, pointer: VReg, step: i64) -> bool {
    let reaches = |piece| match piece {
        Piece::Address { bytes, is_pair: true } => is_pair_offset(step, bytes),
        Piece::Address { .. } => is_unscaled_offset(step),
        _ => false,
    };
    let Some((base, others)) = inst.registers.split_last() else { return false };
    (inst.form.is_load() || inst.form.is_store())
        && inst.mode == Mode::Offset
        && inst.immediates[..] == [0]
        && base.vreg == pointer
        && others.iter().all(|other| other.vreg != pointer)
        && inst.form.pieces().any(reaches)
}

/// The block is a whole loop.
pub fn fold_steps(body: &mut Body, id: BlockId, liveness: &Liveness) {
    let block = &mut body.blocks[id];
    for position in (0..block.insts.len()).rev() {
        let step = &block.insts[position];
        if step.form != scalar::ADD_IMM || step.size != Size::D {
            continue;
        }
        let [next, pointer] = [0, 1].map(|operand| step.registers[operand].vreg);
        let distance = step.immediates[0];
        let lives_on = block.insts[position + 1..].iter().any(|inst| inst.reads(pointer))
            || block.exit.successors().any(|next| liveness.blocks[next].live_in.contains(pointer));
        let last = block.insts[..position].iter_mut().rfind(|inst| inst.reads(pointer));
        let Some(access) = last.filter(|inst| !lives_on && can_step(inst, pointer, distance)) else { continue };
        access.registers.pop();
        access.registers.push(Mention { vreg: pointer, role: Role::Overwritten });
        access.registers.push(Mention { vreg: next, role: Role::Updated });
        access.immediates[0] = distance;
        access.mode = Mode::PostIndex;
        block.insts.remove(position);
    }
}
