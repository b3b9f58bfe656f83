//! The instructions that the emitter uses, each as an assembler writes it, with its opcode from Arm's specification.
//!
//! One line gives an instruction's operands, their roles, its bits and its text. [`syntax`] says how to read it.

pub mod memory;
pub mod neon;
pub mod scalar;
pub mod sve;
pub mod sve_memory;
pub mod syntax;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    pub syntax: &'static str,
    /// With every operand at zero.
    bits: u32,
    sizing: Sizing,
}

/// Of a lane, or of a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Size {
    B,
    H,
    S,
    D,
}

/// Where an instruction holds its [`Size`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sizing {
    /// Nowhere, or within an immediate.
    Fixed,
    /// Whether general registers have 64 bits.
    Wide,
    /// Whether floats have.
    Float,
    Lanes,
    Structure,
    Memory,
    SignedMemory,
    Channels,
}

impl Size {
    pub const ALL: [Self; 4] = [Self::B, Self::H, Self::S, Self::D];

    pub fn of(bytes: usize) -> Self {
        Self::ALL[bytes.ilog2() as usize]
    }

    pub fn bytes(self) -> usize {
        1 << self as usize
    }

    pub fn bits(self) -> u32 {
        8 << self as u32
    }

    pub fn wider(self) -> Self {
        Self::of(2 * self.bytes())
    }

    pub fn narrower(self) -> Self {
        Self::of(self.bytes() / 2)
    }
}

impl Sizing {
    fn bits(self, size: Size) -> u32 {
        let log = size as u32;
        let is_double = u32::from(size == Size::D);
        match self {
            Self::Fixed => 0,
            Self::Wide => is_double << 31,
            Self::Float => is_double << 22,
            Self::Lanes => log << 22,
            Self::Structure => log << 10,
            Self::Memory => log << 21,
            Self::SignedMemory => (3 - log) << 21,
            Self::Channels => log << 23,
        }
    }
}

impl Form {
    /// Emits nothing, and defines the registers in which arguments arrive.
    pub const ARGUMENTS: Self = Self { syntax: "", bits: 0, sizing: Sizing::Fixed };

    /// An opcode may be that of any one size.
    pub fn sized_bits(self, size: Size) -> u32 {
        let field = self.sizing.bits(Size::B) | self.sizing.bits(Size::D);
        self.bits & !field | self.sizing.bits(size)
    }

    pub fn is_load(self) -> bool {
        self.syntax.starts_with("ld")
    }

    pub fn is_store(self) -> bool {
        self.syntax.starts_with("st")
    }
}

// The fields that an opcode leaves open, and that a form fixes.

/// All 128 bits of a NEON register.
const Q: u32 = 1 << 30;
/// Register 31 is zero or the stack pointer, as the instruction has it.
const RD_31: u32 = 31;
const RA_31: u32 = 31 << 10;
const RN_31: u32 = 31 << 5;
const RM_31: u32 = 31 << 16;
const RN_30: u32 = 30 << 5;
const LOW_WORD: u32 = 31 << 10;
const UXTX: u32 = 0b011 << 13;
const TARGET_OF_CALLS: u32 = 1 << 6;
const SECOND_LEVEL: u32 = 1 << 1;
const OF_X_REGISTERS: u32 = 1 << 12;
const EVERY_LANE: u32 = 31 << 5;

const fn size(log: u32) -> u32 {
    log << 22
}

macro_rules! forms {
    ($sizing:ident; $($name:ident = $syntax:literal, $encoding:ident $(| $field:expr)?;)*) => {
        $(pub const $name: Form =
            Form { syntax: $syntax, bits: $encoding::OPCODE $(| $field)?, sizing: Sizing::$sizing };)*
    };
}
use forms;
