//! The bits and the text of an instruction whose registers are known.

use std::fmt;

use super::condition::Condition;
use super::forms::syntax::{Immediate, Lanes, Piece, Register};
use super::forms::{Form, Size};
use super::immediates::{field, is_scaled_offset, lane};

/// What an address does with its immediate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Offset,
    /// Shifts a second register by it, which is by nothing or by the size of the access.
    Indexed,
    /// Adds it to the base register before the access, or after.
    PreIndex,
    PostIndex,
}

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub form: Form,
    pub size: Size,
    /// One that is both read and written comes once.
    pub registers: &'a [u8],
    pub immediates: &'a [i64],
    pub mode: Mode,
}

/// A [`Piece`] with its value.
enum Operand {
    Text(&'static str),
    Lanes(Lanes),
    Register(Register, u8),
    Immediate(Immediate, i64),
    Address(Address),
}

struct Address {
    base: u8,
    index: Option<u8>,
    number: i64,
    bytes: i64,
    is_pair: bool,
    mode: Mode,
}

impl Line<'_> {
    fn operands(self) -> impl Iterator<Item = Operand> {
        let mut registers = self.registers.iter().copied();
        let mut immediates = self.immediates.iter().copied();
        let mut updated = None;
        self.form.pieces().map(move |piece| {
            let mut register = || registers.next().expect("each register has a number");
            let mut immediate = || immediates.next().expect("each immediate has a value");
            match piece {
                Piece::Text(text) => Operand::Text(text),
                Piece::Lanes(lanes) => Operand::Lanes(lanes),
                Piece::Register(own) if own.is_updated() => {
                    Operand::Register(own, *updated.get_or_insert_with(register))
                }
                Piece::Register(own) => Operand::Register(own, register()),
                Piece::AllLanes => Operand::Register(Register::ALL_LANES, register()),
                Piece::Immediate(kind) => Operand::Immediate(kind, immediate()),
                Piece::Address { bytes, is_pair } => Operand::Address(Address {
                    base: register(),
                    index: (self.mode == Mode::Indexed).then(register),
                    number: immediate(),
                    bytes,
                    is_pair,
                    mode: self.mode,
                }),
            }
        })
    }

    pub fn bits(self) -> u32 {
        let add = |bits, operand| match operand {
            Operand::Lanes(Lanes::Unit) => bits | field(lane(0, self.size), 5, 16),
            Operand::Text(_) | Operand::Lanes(_) => bits,
            Operand::Register(register, number) => bits | register.bits(number),
            Operand::Immediate(kind, value) => bits | kind.bits(value, self.size),
            Operand::Address(address) => address.applied_to(bits),
        };
        self.operands().fold(self.form.sized_bits(self.size), add)
    }
}

impl Address {
    /// `bits` are those of the unscaled form, or for a pair, of the one with a plain offset.
    fn applied_to(&self, bits: u32) -> u32 {
        const PAIR_OFFSET: u32 = 1 << 24;
        const PAIR_WRITE_BACK: u32 = 1 << 23;
        const SCALED: u32 = 1 << 24;
        const POST_INDEX: u32 = 0b01 << 10;
        const PRE_INDEX: u32 = 0b11 << 10;
        const REGISTER_OFFSET: u32 = 1 << 21 | 0b011 << 13 | 0b10 << 10;
        const SHIFTED: u32 = 1 << 12;
        let bits = bits | Register::BASE.bits(self.base);
        let pair = field(self.number / self.bytes, 7, 15);
        let unscaled = field(self.number, 9, 12);
        match (self.mode, self.is_pair) {
            (Mode::PostIndex, true) => bits & !PAIR_OFFSET | PAIR_WRITE_BACK | pair,
            (Mode::PreIndex, true) => bits | PAIR_WRITE_BACK | pair,
            (_, true) => bits | pair,
            (Mode::PostIndex, _) => bits | POST_INDEX | unscaled,
            (Mode::PreIndex, _) => bits | PRE_INDEX | unscaled,
            _ if let Some(index) = self.index => {
                bits | REGISTER_OFFSET
                    | Register::INDEX.bits(index)
                    | if self.number > 0 { SHIFTED } else { 0 }
            }
            _ if is_scaled_offset(self.number, self.bytes) => {
                bits | SCALED | field(self.number / self.bytes, 12, 10)
            }
            _ => bits | unscaled,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let base = Register::BASE.text(self.base, Size::D);
        match (self.mode, self.index, self.number) {
            (Mode::PostIndex, _, number) => write!(f, "[{base}], #{number}"),
            (Mode::PreIndex, _, number) => write!(f, "[{base}, #{number}]!"),
            (_, Some(index), 0) => write!(f, "[{base}, x{index}]"),
            (_, Some(index), shift) => write!(f, "[{base}, x{index}, lsl #{shift}]"),
            (_, None, 0) => write!(f, "[{base}]"),
            (_, None, number) => write!(f, "[{base}, #{number}]"),
        }
    }
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = |operand| match operand {
            Operand::Text(text) => text.into(),
            Operand::Lanes(lanes) => lanes.text(self.size).into(),
            Operand::Register(register, number) => register.text(number, self.size),
            Operand::Immediate(Immediate::Condition | Immediate::InvertedCondition, value) => {
                Condition(value as u8).name().into()
            }
            Operand::Immediate(Immediate::Bitmask, mask) if self.size == Size::D => format!("{mask:#x}"),
            Operand::Immediate(Immediate::Bitmask, mask) => format!("{:#x}", mask as u32),
            Operand::Immediate(_, value) => value.to_string(),
            Operand::Address(address) => address.to_string(),
        };
        let whole: String = self.operands().map(text).collect();
        f.write_str(whole.strip_suffix(", lsl #0").unwrap_or(&whole))
    }
}
