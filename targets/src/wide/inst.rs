//! Machine instructions over virtual registers, in a control-flow graph in SSA form.

use iced_x86::{Mnemonic, Register};
use regalloc2::{Operand, OperandKind, PReg, RegClass, VReg};
use smallvec::SmallVec;

use crate::x86::assembler::Flag;
use crate::x86::forms::WriteMask;

pub const GENERAL: RegClass = RegClass::Int;
/// Holds scalar floats too, and masks where they have no registers of their own.
pub const VECTOR: RegClass = RegClass::Float;
pub const MASK: RegClass = RegClass::Vector;

pub fn general(register: Register) -> PReg {
    PReg::new(register.number(), GENERAL)
}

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
        Shape(self.vreg.class(), self.bytes)
    }
}

/// The class and size in bytes of a register that is yet to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape(pub RegClass, pub u8);

impl Shape {
    pub const R8: Self = Self(GENERAL, 1);
    pub const R32: Self = Self(GENERAL, 4);
    pub const R64: Self = Self(GENERAL, 8);
    pub const XMM: Self = Self(VECTOR, 16);
    pub const K: Self = Self(MASK, 2);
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
pub struct Mem {
    pub base: Base,
    /// With its scale.
    pub index: Option<(Reg, u8)>,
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
    Implicit(Operand),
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

/// What keeps an instruction in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A use of a register that it defines.
    Value,
    /// The next instruction or exit, which reads its flags.
    Flags,
    Effect,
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

impl Inst {
    /// Appends its register operands: those of each argument in order, then the mask.
    pub fn operands(&self, list: &mut Vec<Operand>) {
        let first = list.len();
        for arg in &self.args {
            match *arg {
                Arg::Use(reg) => list.push(Operand::reg_use(reg.vreg)),
                Arg::Anywhere(reg) => list.push(Operand::any_use(reg.vreg)),
                Arg::Def(reg) => list.push(Operand::reg_def(reg.vreg)),
                Arg::EarlyDef(reg) => list.push(Operand::reg_def_at_start(reg.vreg)),
                Arg::Update { def, from } => {
                    let input = list.len() - first;
                    list.extend([Operand::reg_use(from.vreg), Operand::reg_reuse_def(def.vreg, input)]);
                }
                Arg::Implicit(operand) => list.push(operand),
                Arg::Mem(mem) => {
                    if let Base::Reg(base) = mem.base {
                        list.push(Operand::reg_use(base.vreg));
                    }
                    list.extend(mem.index.map(|(index, _)| Operand::reg_use(index.vreg)));
                }
                Arg::Same | Arg::Imm(_) => {}
            }
        }
        list.extend(self.mask.map(|mask| Operand::reg_use(mask.register.vreg)));
    }
}

/// A position in [`Body::blocks`].
pub type BlockId = usize;

#[derive(Clone, Debug)]
pub enum Exit {
    Jump(BlockId, Vec<VReg>),
    /// Each side has no other predecessor, which leaves room for moves on the edge.
    Branch {
        flag: Flag,
        taken: BlockId,
        otherwise: BlockId,
    },
    Return(Option<VReg>),
}

#[derive(Clone, Debug)]
pub struct Block {
    pub params: Vec<VReg>,
    pub insts: Vec<Inst>,
    pub exit: Exit,
    pub starts_innermost_loop: bool,
}

/// A lowered function. Definitions come before their uses, and the blocks of a loop are adjacent.
#[derive(Debug, Default)]
pub struct Body {
    pub blocks: Vec<Block>,
    pub vregs: usize,
    pub vector_bytes: u8,
    /// The size of all stack slots, a multiple of 64.
    pub slot_bytes: i32,
    pub pool: Vec<u8>,
}

impl Body {
    /// Drops the instructions that were folded into all their users.
    pub fn remove_unused(&mut self) {
        let mut used = vec![false; self.vregs];
        let mut operands = Vec::new();
        for block in self.blocks.iter_mut().rev() {
            let passed = match &block.exit {
                Exit::Jump(_, args) => &args[..],
                Exit::Return(result) => result.as_slice(),
                Exit::Branch { .. } => &[],
            };
            passed.iter().for_each(|vreg| used[vreg.vreg()] = true);
            let mut kept = true;
            block.insts.reverse();
            block.insts.retain(|inst| {
                operands.clear();
                inst.operands(&mut operands);
                let of_kind =
                    |kind| operands.iter().filter(move |o| o.kind() == kind).map(|o| o.vreg().vreg());
                kept = match inst.purpose {
                    Purpose::Value => of_kind(OperandKind::Def).any(|vreg| used[vreg]),
                    Purpose::Flags => kept,
                    Purpose::Effect => true,
                };
                of_kind(OperandKind::Use).for_each(|vreg| used[vreg] |= kept);
                kept
            });
            block.insts.reverse();
        }
    }
}
