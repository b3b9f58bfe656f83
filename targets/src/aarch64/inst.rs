//! AArch64 instructions over virtual registers.

use smallvec::SmallVec;

use super::condition::Condition;
use super::encode::Mode;
use super::forms::{Form, Size};
use crate::regalloc::{self, Instruction, Mentions, Purpose, VReg};

pub type Body = regalloc::Body<Inst>;
pub type Exit = regalloc::Exit<Condition>;

/// Its registers and its immediates are each in the order of its form's text.
#[derive(Clone, Debug)]
pub struct Inst {
    pub form: Form,
    pub size: Size,
    pub registers: Mentions,
    pub immediates: SmallVec<[i64; 2]>,
    pub mode: Mode,
    pub purpose: Purpose,
}

impl Inst {
    pub fn reads(&self, vreg: VReg) -> bool {
        self.registers.iter().any(|mention| mention.vreg == vreg && !mention.role.defines())
    }

    pub fn defined(&self) -> impl Iterator<Item = VReg> {
        self.registers.iter().filter(|mention| mention.role.defines()).map(|mention| mention.vreg)
    }
}

impl Instruction for Inst {
    type Condition = Condition;

    fn mentions(&self) -> Mentions {
        self.registers.clone()
    }

    fn purpose(&self) -> Purpose {
        self.purpose
    }
}
