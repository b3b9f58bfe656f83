//! Machine instructions over virtual registers, in a control-flow graph in SSA form.

use iced_x86::Mnemonic;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::registers::{Class, PReg, VReg};
use crate::x86::assembler::Flag;
use crate::x86::forms::WriteMask;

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
pub struct Shape(pub Class, pub u8);

impl Shape {
    pub const R8: Self = Self(Class::General, 1);
    pub const R32: Self = Self(Class::General, 4);
    pub const R64: Self = Self(Class::General, 8);
    pub const XMM: Self = Self(Class::Vector, 16);
    pub const K: Self = Self(Class::Mask, 2);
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

/// A register operand, as the allocator sees it.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub vreg: VReg,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Use,
    Anywhere,
    UseIn(PReg),
    /// Is read from the register of the `Updated` operand that follows it.
    Overwritten,
    Updated,
    Def,
    EarlyDef,
    DefIn(PReg),
}

impl Role {
    pub fn defines(self) -> bool {
        matches!(self, Self::Updated | Self::Def | Self::EarlyDef | Self::DefIn(_))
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
    /// Those of each argument in order, then the mask.
    pub fn operands(&self) -> SmallVec<[Operand; 5]> {
        let mut operands = SmallVec::new();
        let mut add = |vreg, role| operands.push(Operand { vreg, role });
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
                    mem.index.iter().for_each(|(index, _)| add(index.vreg, Role::Use));
                }
                Arg::Same | Arg::Imm(_) => {}
            }
        }
        self.mask.iter().for_each(|mask| add(mask.register.vreg, Role::Use));
        operands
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

impl Exit {
    pub fn successors(&self) -> impl Iterator<Item = BlockId> {
        let successors = match *self {
            Self::Jump(to, _) => [Some(to), None],
            Self::Branch { taken, otherwise, .. } => [Some(taken), Some(otherwise)],
            Self::Return(_) => [None, None],
        };
        successors.into_iter().flatten()
    }

    /// The values that it hands on.
    pub fn passed(&self) -> &[VReg] {
        match self {
            Self::Jump(_, args) => args,
            Self::Branch { .. } => &[],
            Self::Return(result) => result.as_slice(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    pub params: Vec<VReg>,
    pub insts: Vec<Inst>,
    pub exit: Exit,
    pub starts_innermost_loop: bool,
}

impl Block {
    /// Reads other vectors in place of some.
    pub fn rename_uses(&mut self, renamed: &FxHashMap<VReg, VReg>) {
        let rename = |vreg: &mut VReg| *vreg = renamed.get(vreg).copied().unwrap_or(*vreg);
        for arg in self.insts.iter_mut().flat_map(|inst| &mut inst.args) {
            match arg {
                Arg::Use(reg)
                | Arg::Anywhere(reg)
                | Arg::Update { from: reg, .. }
                | Arg::Mem(Mem { index: Some((reg, _)), .. }) => rename(&mut reg.vreg),
                _ => {}
            }
        }
        self.insts
            .iter_mut()
            .filter_map(|inst| inst.mask.as_mut())
            .for_each(|mask| rename(&mut mask.register.vreg));
        if let Exit::Jump(_, args) = &mut self.exit {
            args.iter_mut().for_each(rename);
        }
    }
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
        for block in self.blocks.iter_mut().rev() {
            block.exit.passed().iter().for_each(|vreg| used[vreg.index()] = true);
            let mut kept = true;
            block.insts.reverse();
            block.insts.retain(|inst| {
                let operands = inst.operands();
                kept = match inst.purpose {
                    Purpose::Value => operands.iter().any(|o| o.role.defines() && used[o.vreg.index()]),
                    Purpose::Flags => kept,
                    Purpose::Effect => true,
                };
                operands.iter().for_each(|operand| used[operand.vreg.index()] |= kept);
                kept
            });
            block.insts.reverse();
        }
    }
}
