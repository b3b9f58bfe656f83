//! Folds the step of a loop's pointer into an access through it.

use crate::aarch64::encode::Mode;
use crate::aarch64::forms::syntax::Piece;
use crate::aarch64::forms::{Size, scalar};
use crate::aarch64::immediates::{is_offset, is_pair_offset, is_unscaled_offset};
use crate::aarch64::inst::{Body, Inst};
use crate::regalloc::{BlockId, Liveness, Mention, Role, VReg};

/// The address of an instruction that reads a pointer as its base, and in no other way.
struct Through {
    offset: i64,
    bytes: i64,
    is_pair: bool,
}

impl Through {
    fn of(inst: &Inst, pointer: VReg) -> Option<Self> {
        let (base, others) = inst.registers.split_last()?;
        let is_base =
            inst.mode == Mode::Offset && base.vreg == pointer && others.iter().all(|own| own.vreg != pointer);
        inst.form.pieces().find_map(|piece| match piece {
            Piece::Address { bytes, is_pair } if is_base => {
                Some(Self { offset: inst.immediates[0], bytes, is_pair })
            }
            _ => None,
        })
    }

    fn can_step(&self, step: i64) -> bool {
        self.offset == 0
            && if self.is_pair { is_pair_offset(step, self.bytes) } else { is_unscaled_offset(step) }
    }

    /// Whether it can reach the same place once the pointer has moved.
    fn can_follow(&self, step: i64) -> bool {
        (if self.is_pair { is_pair_offset } else { is_offset })(self.offset - step, self.bytes)
    }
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
        if !lives_on && fold(&mut block.insts[..position], pointer, next, distance) {
            block.insts.remove(position);
        }
    }
}

/// Has one of `insts` define `next`, and those after it go through that. Returns whether they can.
fn fold(insts: &mut [Inst], pointer: VReg, next: VReg, step: i64) -> bool {
    let steps = |inst: &Inst| {
        (inst.form.is_load() || inst.form.is_store())
            && Through::of(inst, pointer).is_some_and(|own| own.can_step(step))
    };
    let Some(position) = insts.iter().rposition(steps) else { return false };
    let (access, later) = insts[position..].split_first_mut().expect("the access is there");
    let mut followers: Vec<&mut Inst> = later.iter_mut().filter(|inst| inst.reads(pointer)).collect();
    if !followers.iter().all(|inst| Through::of(inst, pointer).is_some_and(|own| own.can_follow(step))) {
        return false;
    }
    for inst in &mut followers {
        inst.registers.last_mut().expect("it has a base").vreg = next;
        inst.immediates[0] -= step;
    }
    access.registers.pop();
    access.registers.push(Mention { vreg: pointer, role: Role::Overwritten });
    access.registers.push(Mention { vreg: next, role: Role::Updated });
    access.immediates[0] = step;
    access.mode = Mode::PostIndex;
    true
}
