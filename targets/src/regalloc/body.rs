//! Machine instructions over virtual registers, in a control-flow graph in SSA form.

use smallvec::SmallVec;

use super::registers::{Class, PReg, VReg, VRegSet};

/// What the allocator asks of an instruction set's instructions.
pub trait Instruction {
    /// What a branch tests. It lies in flags, which moves leave alone, and not in a register.
    type Condition: Copy + std::fmt::Debug;

    /// The registers that it reads and writes, in an order of its own.
    fn mentions(&self) -> Mentions;

    fn purpose(&self) -> Purpose;
}

/// A register that an instruction reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct Mention {
    pub vreg: VReg,
    pub role: Role,
}

pub type Mentions = SmallVec<[Mention; 5]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Use,
    /// Is read from its spill slot if it has no register.
    Anywhere,
    UseIn(PReg),
    /// Is read from the register of the `Updated` mention that follows it.
    Overwritten,
    Updated,
    Def,
    /// Is written before the inputs are read, so shares a register with none of them.
    EarlyDef,
    DefIn(PReg),
    /// Is read from, or written to, the register at this position in a list of consecutive ones.
    UseInList(u8),
    DefInList(u8),
}

impl Role {
    pub fn defines(self) -> bool {
        matches!(self, Self::Updated | Self::Def | Self::EarlyDef | Self::DefIn(_) | Self::DefInList(_))
    }

    pub fn is_in_list(self) -> bool {
        matches!(self, Self::UseInList(_) | Self::DefInList(_))
    }

    /// The same role, once it is known which register is the `first` of its list.
    pub fn in_list_from(self, first: PReg) -> Self {
        match self {
            Self::UseInList(position) => Self::UseIn(first.after(position)),
            Self::DefInList(position) => Self::DefIn(first.after(position)),
            other => other,
        }
    }

    /// The register that the instruction insists on.
    pub fn fixed(self) -> Option<PReg> {
        match self {
            Self::UseIn(register) | Self::DefIn(register) => Some(register),
            _ => None,
        }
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

/// A position in [`Body::blocks`].
pub type BlockId = usize;

#[derive(Clone, Debug)]
pub enum Exit<Condition> {
    Jump(BlockId, Vec<VReg>),
    /// Each side has no other predecessor, which leaves room for moves on the edge.
    Branch {
        condition: Condition,
        taken: BlockId,
        otherwise: BlockId,
    },
    Return(Option<VReg>),
}

impl<Condition> Exit<Condition> {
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
pub struct Block<I: Instruction> {
    pub params: Vec<VReg>,
    pub insts: Vec<I>,
    pub exit: Exit<I::Condition>,
    pub starts_innermost_loop: bool,
}

/// A lowered function. Definitions come before their uses, and the blocks of a loop are adjacent.
#[derive(Debug)]
pub struct Body<I: Instruction> {
    pub blocks: Vec<Block<I>>,
    /// How many virtual registers it has.
    pub vregs: usize,
    /// The size of its vectors.
    pub vector_bytes: u8,
    /// The size of all stack slots, a multiple of 64.
    pub slot_bytes: i32,
    /// The constants that follow its code.
    pub pool: Vec<u8>,
    /// The values that no instruction defines. They start in their slots, which stand for a way to make them again.
    pub constants: VRegSet,
}

impl<I: Instruction> Body<I> {
    pub fn new(vector_bytes: u8, slot_bytes: i32) -> Self {
        Self {
            blocks: Vec::new(),
            vregs: 0,
            vector_bytes,
            slot_bytes,
            pool: Vec::new(),
            constants: VRegSet::default(),
        }
    }

    pub fn fresh(&mut self, class: Class) -> VReg {
        self.vregs += 1;
        VReg::new(self.vregs - 1, class)
    }

    /// Drops the instructions that were folded into all their users.
    pub fn remove_unused(&mut self) {
        let mut used = vec![false; self.vregs];
        for block in self.blocks.iter_mut().rev() {
            block.exit.passed().iter().for_each(|vreg| used[vreg.index()] = true);
            let mut kept = true;
            block.insts.reverse();
            block.insts.retain(|inst| {
                let mentions = inst.mentions();
                kept = match inst.purpose() {
                    Purpose::Value => mentions.iter().any(|m| m.role.defines() && used[m.vreg.index()]),
                    Purpose::Flags => kept,
                    Purpose::Effect => true,
                };
                mentions.iter().for_each(|mention| used[mention.vreg.index()] |= kept);
                kept
            });
            block.insts.reverse();
        }
    }
}
