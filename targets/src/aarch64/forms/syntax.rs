//! Reads the placeholders in a [`Form`]'s text.
//!
//! A register is a letter for its view, and one for each field that holds its number. `R` is `W` or `X`, and `F` is a
//! scalar of the instruction's size. A digit at the end is its position in a list.
//!
//! | Field | At bit | Is |
//! |---|---|---|
//! | `d`, `e` | 0, 10 | Written |
//! | `u` | 0 | Read and written |
//! | `t`, `n`, `m` | 0, 5, 16 | Read |
//! | `a`, `g` | 10 | Read |

use super::{Form, Size};
use crate::regalloc::Class;

#[derive(Clone, Copy, Debug)]
pub enum Piece {
    Text(&'static str),
    Lanes(Lanes),
    Register(Register),
    /// The predicate that has all of a function's lanes on.
    AllLanes,
    Immediate(Immediate),
    /// A base, with an offset or an index, for one or two accesses of so many bytes.
    Address {
        bytes: i64,
        is_pair: bool,
    },
}

/// The ways to write the size.
#[derive(Clone, Copy, Debug)]
pub enum Lanes {
    /// `T`, `Th` and `Tw`: the arrangement of a NEON register, of half of one, and with lanes twice as wide.
    Whole,
    Half,
    Wide,
    /// `E` and `En`: one lane, and one that is half as wide.
    Element,
    Narrow,
    /// `M`: the end of a mnemonic.
    Mnemonic,
    /// `unit`: nothing in the text, and lane 0 in the bits.
    Unit,
}

#[derive(Clone, Copy, Debug)]
pub struct Register {
    view: u8,
    fields: &'static [u8],
    pub list_position: Option<u8>,
}

/// Each is encoded in its own way.
#[derive(Clone, Copy, Debug)]
pub enum Immediate {
    Amount,
    Arithmetic,
    Bitmask,
    LeftShift,
    RightShift,
    Condition,
    InvertedCondition,
    HalfWord,
    HalfWordShift,
    FactorLane,
    Lane,
    SourceLane,
    ExtractedBytes,
    Byte,
    LanesLeft,
    LanesRight,
    SveByte,
    SveExtractedBytes,
    SveLeft,
    SveRight,
    SveLane,
    NearVectors,
    FarVectors,
    Elements,
    Blocks,
}

impl Form {
    pub fn pieces(self) -> impl Iterator<Item = Piece> {
        let parts = self.syntax.split(['<', '>']).enumerate();
        parts.map(|(position, part)| if position % 2 == 0 { Piece::Text(part) } else { placeholder(part) })
    }
}

fn placeholder(name: &'static str) -> Piece {
    use Immediate::*;
    let address =
        |bytes: &str, is_pair| Piece::Address { bytes: bytes.parse().expect("a size follows"), is_pair };
    Piece::Immediate(match name {
        "T" => return Piece::Lanes(Lanes::Whole),
        "Th" => return Piece::Lanes(Lanes::Half),
        "Tw" => return Piece::Lanes(Lanes::Wide),
        "E" => return Piece::Lanes(Lanes::Element),
        "En" => return Piece::Lanes(Lanes::Narrow),
        "M" => return Piece::Lanes(Lanes::Mnemonic),
        "unit" => return Piece::Lanes(Lanes::Unit),
        "all" => return Piece::AllLanes,
        _ if name.starts_with(char::is_uppercase) => return Piece::Register(Register::named(name)),
        _ if let Some(bytes) = name.strip_prefix("addr") => return address(bytes, false),
        _ if let Some(bytes) = name.strip_prefix("pair") => return address(bytes, true),
        "amount" => Amount,
        "imm12" => Arithmetic,
        "mask" => Bitmask,
        "lsl" => LeftShift,
        "shr" => RightShift,
        "cond" => Condition,
        "!cond" => InvertedCondition,
        "imm16" => HalfWord,
        "half" => HalfWordShift,
        "index" => FactorLane,
        "lane" => Lane,
        "from" => SourceLane,
        "bytes" => ExtractedBytes,
        "imm8" => Byte,
        "left" => LanesLeft,
        "right" => LanesRight,
        "simm8" => SveByte,
        "zbytes" => SveExtractedBytes,
        "zleft" => SveLeft,
        "zright" => SveRight,
        "zlane" => SveLane,
        "simm4" => NearVectors,
        "simm9" => FarVectors,
        "uimm6" => Elements,
        "block" => Blocks,
        _ => unreachable!("no placeholder is named {name}"),
    })
}

impl Lanes {
    pub fn text(self, size: Size) -> &'static str {
        let names: &[&str] = match self {
            Self::Whole => &["16b", "8h", "4s", "2d"],
            Self::Half => &["8b", "4h", "2s", "1d"],
            Self::Wide => &["8h", "4s", "2d", "1q"],
            Self::Element => &["b", "h", "s", "d"],
            Self::Narrow => &["", "b", "h", "s"],
            Self::Mnemonic => &["b", "h", "w", "d"],
            Self::Unit => &[""; 4],
        };
        names[size as usize]
    }
}

impl Register {
    pub const ALL_LANES: Self = Self { view: b'P', fields: b"g", list_position: None };
    pub const BASE: Self = Self { view: b'X', fields: b"n", list_position: None };
    pub const INDEX: Self = Self { view: b'X', fields: b"m", list_position: None };
    /// The number that stands for the stack pointer, in the fields that can take it.
    pub const STACK_POINTER: u8 = 31;

    fn named(name: &'static str) -> Self {
        match *name.as_bytes() {
            [view, ref fields @ .., digit @ b'0'..=b'9'] => {
                Self { view, fields, list_position: Some(digit - b'0') }
            }
            [view, ref fields @ ..] => Self { view, fields, list_position: None },
            [] => unreachable!("a register has a view"),
        }
    }

    pub fn class(self) -> Class {
        match self.view {
            b'W' | b'X' | b'R' => Class::General,
            b'P' => Class::Mask,
            _ => Class::Vector,
        }
    }

    pub fn is_written(self) -> bool {
        matches!(self.fields, b"d" | b"e")
    }

    /// SVE's syntax names such a register twice.
    pub fn is_updated(self) -> bool {
        self.fields == b"u"
    }

    pub fn bits(self, number: u8) -> u32 {
        let start = |field: &u8| match field {
            b'n' => 5,
            b'a' | b'e' | b'g' => 10,
            b'm' => 16,
            _ => 0,
        };
        let is_implied = self.list_position.is_some_and(|position| position > 0);
        if is_implied { 0 } else { self.fields.iter().map(|field| u32::from(number) << start(field)).sum() }
    }

    pub fn text(self, number: u8, size: Size) -> String {
        match self.view {
            _ if self.class() == Class::General && number == Self::STACK_POINTER => "sp".into(),
            b'R' => format!("{}{number}", if size == Size::D { 'x' } else { 'w' }),
            b'F' => format!("{}{number}", Lanes::Element.text(size)),
            view => format!("{}{number}", char::from(view.to_ascii_lowercase())),
        }
    }
}
