//! Lays out one function: instructions, the shortest jumps, loop padding and a constant pool.

use cranelift_codegen::binemit::Reloc;
use iced_x86::{Encoder, Instruction, Mnemonic, Register};

use super::features::Feature;
use super::flag::Flag;
use super::forms::{InstructionSet, MachineArg, WriteMask};
use crate::code::{ALIGNMENT, Code};
use crate::error::{Error, Result};
use crate::relocation::{Relocation, Symbol};
use crate::unwind::Unwind;
use crate::{Architecture, Platform};

const LOOP_ALIGNMENT: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Label(usize);

/// Something between two encoded instructions that depends on the final layout.
enum Mark {
    Bind(Label),
    AlignLoop,
    /// A `ret` starts here.
    Return,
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
    /// A call, through the word that a symbol names.
    CallThrough(Symbol),
}

/// `call [rip + displacement]`, less the displacement.
const CALL_THROUGH: [u8; 2] = [0xff, 0x15];
const DISPLACEMENT_BYTES: usize = 4;

impl Mark {
    fn size(&self, address: usize) -> usize {
        match self {
            Self::Bind(_) | Self::Return | Self::PoolUse { .. } => 0,
            Self::AlignLoop => address.next_multiple_of(LOOP_ALIGNMENT) - address,
            Self::CallThrough(_) => CALL_THROUGH.len() + DISPLACEMENT_BYTES,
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
    /// Starts a function, with the marker that lets an indirect call land on it if the platform wants one.
    pub fn new(features: &[Feature], platform: Platform) -> Result<Self> {
        let instructions = InstructionSet::new(features);
        let mut encoder = Encoder::new(64);
        let encoded = match platform.marks_branch_targets() {
            true => {
                encoder.encode(&Instruction::with(iced_x86::Code::Endbr64), 0).map_err(Error::internal)?
            }
            false => 0,
        };
        Ok(Self { instructions, encoder, encoded, marks: Vec::new(), labels: Vec::new() })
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

    /// Calls the function whose address lies at `symbol`.
    pub fn call_through(&mut self, symbol: Symbol) {
        self.marks.push((self.encoded, Mark::CallThrough(symbol)));
    }

    /// The instruction before it must be the one that takes the frame down.
    pub fn ret(&mut self) -> Result<()> {
        self.marks.push((self.encoded, Mark::Return));
        self.emit(Mnemonic::Ret, &[])
    }

    pub fn emit(&mut self, mnemonic: Mnemonic, operands: &[MachineArg]) -> Result<()> {
        self.emit_masked(mnemonic, operands, None)
    }

    pub fn emit_masked(
        &mut self,
        mnemonic: Mnemonic,
        operands: &[MachineArg],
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

    pub fn finish(mut self, pool: &[u8], mut unwind: Unwind) -> Code {
        let length = self.lay_out();
        let pool_start = if pool.is_empty() { length } else { length.next_multiple_of(ALIGNMENT) };
        let encoded = self.encoder.take_buffer();
        let mut bytes = Vec::with_capacity(pool_start + pool.len());
        let mut relocations = Vec::new();
        let mut copied = 0;
        for (position, mark) in &self.marks {
            bytes.extend(&encoded[copied..*position]);
            copied = *position;
            let size = mark.size(bytes.len());
            let end = bytes.len() + size;
            match *mark {
                Mark::Bind(_) => {}
                Mark::Return => unwind.return_at(end),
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
                Mark::CallThrough(symbol) => {
                    bytes.extend(CALL_THROUGH);
                    let addend = -(DISPLACEMENT_BYTES as i64);
                    relocations.push(Relocation {
                        offset: bytes.len(),
                        kind: Reloc::X86PCRel4,
                        symbol,
                        addend,
                    });
                    bytes.resize(end, 0);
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
        Code { bytes, instructions: length, frame_bytes: 0, relocations, unwind }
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
                    *long = true;
                    settled = false;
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
