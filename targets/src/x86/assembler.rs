//! Lays out one function: instructions, the shortest jumps, loop padding and a constant pool.

use iced_x86::{Encoder, Mnemonic, Register};

use super::features::Feature;
use super::forms::{InstructionSet, Operand, WriteMask};
use super::unwind::Unwind;
use crate::Architecture;
use crate::error::{Error, Result};
use crate::image::{ALIGNMENT, Code};

const LOOP_ALIGNMENT: usize = 32;

/// A condition on the flags, numbered as the processor encodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Below = 2,
    AboveOrEqual = 3,
    Equal = 4,
    NotEqual = 5,
    BelowOrEqual = 6,
    Above = 7,
    Less = 12,
    GreaterOrEqual = 13,
    LessOrEqual = 14,
    Greater = 15,
}

impl Flag {
    /// Its negation, what it becomes if the compared operands swap, its `setcc` and its `cmovcc`.
    const fn row(self) -> (Self, Self, Mnemonic, Mnemonic) {
        use {Flag::*, Mnemonic::*};
        match self {
            Below => (AboveOrEqual, Above, Setb, Cmovb),
            AboveOrEqual => (Below, BelowOrEqual, Setae, Cmovae),
            Equal => (NotEqual, Equal, Sete, Cmove),
            NotEqual => (Equal, NotEqual, Setne, Cmovne),
            BelowOrEqual => (Above, AboveOrEqual, Setbe, Cmovbe),
            Above => (BelowOrEqual, Below, Seta, Cmova),
            Less => (GreaterOrEqual, Greater, Setl, Cmovl),
            GreaterOrEqual => (Less, LessOrEqual, Setge, Cmovge),
            LessOrEqual => (Greater, GreaterOrEqual, Setle, Cmovle),
            Greater => (LessOrEqual, Less, Setg, Cmovg),
        }
    }

    pub const fn negated(self) -> Self {
        self.row().0
    }

    pub const fn swapped(self) -> Self {
        self.row().1
    }

    pub const fn set(self) -> Mnemonic {
        self.row().2
    }

    pub const fn conditional_move(self) -> Mnemonic {
        self.row().3
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Label(usize);

/// Something between two encoded instructions that depends on the final layout.
enum Mark {
    Bind(Label),
    AlignLoop,
    Jump {
        flag: Option<Flag>,
        to: Label,
        long: bool,
    },
    /// The instruction that ends here has a displacement, `back` bytes earlier, into the pool.
    PoolUse {
        back: usize,
        offset: i32,
    },
}

impl Mark {
    fn size(&self, address: usize) -> usize {
        match self {
            Self::Bind(_) | Self::PoolUse { .. } => 0,
            Self::AlignLoop => address.next_multiple_of(LOOP_ALIGNMENT) - address,
            Self::Jump { long: false, .. } => 2,
            Self::Jump { flag, .. } => 5 + usize::from(flag.is_some()),
        }
    }
}

pub struct Assembler {
    instructions: InstructionSet,
    encoder: Encoder,
    encoded: usize,
    /// Each with the number of encoded bytes before it.
    marks: Vec<(usize, Mark)>,
    /// The address of each label, once laid out.
    labels: Vec<usize>,
}

impl Assembler {
    pub fn new(features: &[Feature]) -> Self {
        let instructions = InstructionSet::new(features);
        Self { instructions, encoder: Encoder::new(64), encoded: 0, marks: Vec::new(), labels: Vec::new() }
    }

    /// The offset of the next instruction, in a prologue.
    pub fn position(&self) -> usize {
        assert!(self.marks.is_empty(), "the layout after a jump or a label is not known yet");
        self.encoded
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.marks.push((self.encoded, Mark::Bind(label)));
    }

    pub fn align_loop(&mut self) {
        self.marks.push((self.encoded, Mark::AlignLoop));
    }

    pub fn jump(&mut self, flag: Option<Flag>, to: Label) {
        self.marks.push((self.encoded, Mark::Jump { flag, to, long: false }));
    }

    pub fn emit(&mut self, mnemonic: Mnemonic, operands: &[Operand]) -> Result<()> {
        self.emit_masked(mnemonic, operands, None)
    }

    pub fn emit_masked(
        &mut self,
        mnemonic: Mnemonic,
        operands: &[Operand],
        mask: Option<WriteMask<Register>>,
    ) -> Result<()> {
        let missing = || Error::Internal(format!("the target has no {mnemonic:?} for {operands:?}"));
        let instruction = self.instructions.select(mnemonic, operands, mask).ok_or_else(missing)?;
        let length = self.encoder.encode(&instruction, 0).map_err(Error::internal)?;
        self.encoded += length;
        if instruction.memory_base() == Register::RIP {
            let back = length - self.encoder.get_constant_offsets().displacement_offset();
            let offset = instruction.memory_displacement32() as i32;
            self.marks.push((self.encoded, Mark::PoolUse { back, offset }));
        }
        Ok(())
    }

    pub fn finish(mut self, pool: &[u8], unwind: Unwind) -> Code {
        let length = self.lay_out();
        let pool_start = if pool.is_empty() { length } else { length.next_multiple_of(ALIGNMENT) };
        let encoded = self.encoder.take_buffer();
        let mut bytes = Vec::with_capacity(pool_start + pool.len());
        let mut copied = 0;
        for (position, mark) in &self.marks {
            bytes.extend(&encoded[copied..*position]);
            copied = *position;
            let size = mark.size(bytes.len());
            let end = bytes.len() + size;
            match *mark {
                Mark::Bind(_) => {}
                Mark::AlignLoop => push_nops(&mut bytes, size),
                Mark::Jump { flag, to, long } => {
                    let distance = (self.labels[to.0] as i32 - end as i32).to_le_bytes();
                    match (flag, long) {
                        (None, false) => bytes.push(0xeb),
                        (None, true) => bytes.push(0xe9),
                        (Some(flag), false) => bytes.push(0x70 | flag as u8),
                        (Some(flag), true) => bytes.extend([0x0f, 0x80 | flag as u8]),
                    }
                    bytes.extend(&distance[..if long { 4 } else { 1 }]);
                }
                Mark::PoolUse { back, offset } => {
                    let distance = (pool_start - end) as i32 + offset;
                    bytes[end - back..][..4].copy_from_slice(&distance.to_le_bytes());
                }
            }
        }
        bytes.extend(&encoded[copied..]);
        bytes.resize(pool_start, Architecture::X86_64.padding());
        bytes.extend(pool);
        Code { bytes, instructions: length, relocations: Vec::new(), unwind: unwind.finish() }
    }

    /// Places the labels, lengthening jumps until all reach, and returns the length of the code.
    fn lay_out(&mut self) -> usize {
        loop {
            let mut inserted = 0;
            let mut ends = Vec::with_capacity(self.marks.len());
            for (position, mark) in &self.marks {
                inserted += mark.size(position + inserted);
                ends.push(position + inserted);
                if let Mark::Bind(label) = mark {
                    self.labels[label.0] = position + inserted;
                }
            }
            let mut settled = true;
            for ((_, mark), end) in self.marks.iter_mut().zip(ends) {
                if let Mark::Jump { to, long: long @ false, .. } = mark
                    && i8::try_from(self.labels[to.0] as isize - end as isize).is_err()
                {
                    (*long, settled) = (true, false);
                }
            }
            if settled {
                return self.encoded + inserted;
            }
        }
    }
}

fn push_nops(bytes: &mut Vec<u8>, mut count: usize) {
    const NOPS: [&[u8]; 9] = [
        &[0x90],
        &[0x66, 0x90],
        &[0x0f, 0x1f, 0],
        &[0x0f, 0x1f, 0x40, 0],
        &[0x0f, 0x1f, 0x44, 0, 0],
        &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
        &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
        &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        &[0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
    ];
    while count > 0 {
        let nop = NOPS[count.min(NOPS.len()) - 1];
        bytes.extend(nop);
        count -= nop.len();
    }
}
