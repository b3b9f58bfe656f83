//! x86-64 instructions over virtual registers.

use iced_x86::Mnemonic;
use smallvec::SmallVec;

use super::flag::Flag;
use super::forms::WriteMask;
use crate::regalloc::{self, Class, Instruction, Mention, Mentions, Purpose, Role, VReg};

pub type Block = regalloc::Block<Inst>;
pub type Body = regalloc::Body<Inst>;
pub type Exit = regalloc::Exit<Flag>;

/// A virtual register, and how much of it an instruction names: `eax` or `rax`, `xmm` or `zmm`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg {
    pub vreg: VReg,
    pub bytes: u8,
}

impl Reg {
    pub fn sized(self, bytes: u8) -> Self {
        Self { bytes, ..self }
    }

    pub fn xmm(self) -> Self {
        self.sized(16)
    }

    pub fn shape(self) -> Shape {
        Shape { class: self.vreg.class(), bytes: self.bytes }
    }
}

/// The class and size in bytes of a register that is yet to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub class: Class,
    pub bytes: u8,
}

impl Shape {
    pub const R8: Self = Self { class: Class::General, bytes: 1 };
    pub const R32: Self = Self { class: Class::General, bytes: 4 };
    pub const R64: Self = Self { class: Class::General, bytes: 8 };
    pub const XMM: Self = Self::vector(16);
    /// A mask of up to 16 lanes.
    pub const K: Self = Self::mask(16);

    pub const fn vector(bytes: u8) -> Self {
        Self { class: Class::Vector, bytes }
    }

    pub const fn mask(lanes: u8) -> Self {
        Self { class: Class::Mask, bytes: if lanes > 16 { lanes / 8 } else { 2 } }
    }

    /// The instruction that moves a mask of this shape.
    pub const fn mask_move(self) -> Mnemonic {
        self.mask_form([Mnemonic::Kmovw, Mnemonic::Kmovd, Mnemonic::Kmovq])
    }

    /// Picks among the forms of an instruction for masks of 16, 32 and 64 bits.
    pub const fn mask_form(self, forms: [Mnemonic; 3]) -> Mnemonic {
        forms[self.bytes.ilog2() as usize - 1]
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Base {
    Reg(Reg),
    /// The function's stack slots.
    Frame,
    /// The arguments that were passed on the stack.
    Arguments,
    Pool,
}

#[derive(Clone, Copy, Debug)]
pub struct Index {
    pub reg: Reg,
    pub scale: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct Mem {
    pub base: Base,
    pub index: Option<Index>,
    pub offset: i32,
    /// The size of the access, or 0 if only the address counts.
    pub bytes: u8,
    pub broadcast: bool,
}

impl Mem {
    pub fn new(base: Base, offset: i32, bytes: u8) -> Self {
        Self { base, index: None, offset, bytes, broadcast: false }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Arg {
    Use(Reg),
    /// Is read from its spill slot if it has no register.
    Anywhere(Reg),
    Def(Reg),
    /// Is written before the inputs are read, so shares a register with none of them.
    EarlyDef(Reg),
    /// One register that holds `from` before the instruction and `def` after it.
    Update {
        def: Reg,
        from: Reg,
    },
    /// The first operand again, where its value does not matter: `xor r, r`.
    Same,
    /// A fixed register that the encoding does not mention.
    Implicit(VReg, Role),
    Mem(Mem),
    Imm(i64),
}

impl From<Reg> for Arg {
    fn from(reg: Reg) -> Self {
        Self::Use(reg)
    }
}

impl From<Mem> for Arg {
    fn from(mem: Mem) -> Self {
        Self::Mem(mem)
    }
}

/// One instruction, with operands in Intel's order. Two mnemonics are special:
///
/// - `Nop` emits nothing, and defines the registers in which arguments arrive.
/// - `Vgatherdps` takes a result, memory, a scratch mask and the mask to copy into that.
#[derive(Clone, Debug)]
pub struct Inst {
    pub mnemonic: Mnemonic,
    pub args: SmallVec<[Arg; 4]>,
    pub mask: Option<WriteMask<Reg>>,
    pub purpose: Purpose,
}

impl Instruction for Inst {
    type Condition = Flag;

    /// Those of each argument in order, then the mask.
    fn mentions(&self) -> Mentions {
        let mut mentions = Mentions::new();
        let mut add = |vreg, role| mentions.push(Mention { vreg, role });
        for arg in &self.args {
            match *arg {
                Arg::Use(reg) => add(reg.vreg, Role::Use),
                Arg::Anywhere(reg) => add(reg.vreg, Role::Anywhere),
                Arg::Def(reg) => add(reg.vreg, Role::Def),
                Arg::EarlyDef(reg) => add(reg.vreg, Role::EarlyDef),
                Arg::Update { def, from } => {
                    add(from.vreg, Role::Overwritten);
                    add(def.vreg, Role::Updated);
                }
                Arg::Implicit(vreg, role) => add(vreg, role),
                Arg::Mem(mem) => {
                    if let Base::Reg(base) = mem.base {
                        add(base.vreg, Role::Use);
                    }
                    mem.index.iter().for_each(|index| add(index.reg.vreg, Role::Use));
                }
                Arg::Same | Arg::Imm(_) => {}
            }
        }
        self.mask.iter().for_each(|mask| add(mask.register.vreg, Role::Use));
        mentions
    }

    fn purpose(&self) -> Purpose {
        self.purpose
    }
}
