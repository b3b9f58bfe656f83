//! Numbers of any type, written so that they keep every bit.

use super::lexer::{Lexer, Position, Result};
use super::{Parser, Printer, Syntax};
use crate::{DType, Number};

/// The element that memory holds as `bits`. A NaN with a sign or a payload is written as those bits.
pub(crate) fn spell(dtype: DType, bits: u64) -> String {
    let number = Number::decode(dtype, bits);
    let text = match dtype {
        DType::Bool => (number.0 != 0).to_string(),
        DType::F64 => format!("{:?}", number.float()),
        _ if dtype.is_float() => format!("{:?}", number.float() as f32),
        _ if dtype.is_signed() => number.int().to_string(),
        _ => number.0.to_string(),
    };
    if encode(dtype, &text) == Some(bits) { text } else { format!("{bits:#x}") }
}

/// The inverse of [`spell`].
fn encode(dtype: DType, text: &str) -> Option<u64> {
    let all_ones = u64::MAX >> (64 - dtype.bits());
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().filter(|&bits| bits <= all_ones);
    }
    match dtype {
        DType::Bool => text.parse::<bool>().ok().map(u64::from),
        DType::F64 => text.parse().ok().map(f64::to_bits),
        _ if dtype.is_float() => Some(Number::from_float(text.parse::<f32>().ok()?.into()).encode(dtype)),
        _ => {
            let (least, greatest) = dtype.range();
            let integer = text.parse().ok().filter(|integer| (least..=greatest).contains(integer))?;
            Some(integer as u64 & all_ones)
        }
    }
}

/// What a number looks like, which decides its type if nothing else does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spelling {
    Bool,
    Integer,
    Float,
}

impl Spelling {
    pub fn of(text: &str) -> Self {
        if matches!(text, "true" | "false") {
            Self::Bool
        } else if text.starts_with("0x") || text.parse::<i128>().is_ok() {
            Self::Integer
        } else {
            Self::Float
        }
    }

    pub fn usual_type(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::Integer => DType::I64,
            Self::Float => DType::F32,
        }
    }
}

/// A number as it is written, as in `-1.5` or `255_u8`.
pub(crate) struct Literal<'a> {
    pub position: Position,
    text: &'a str,
    /// The name of its type.
    pub suffix: Option<&'a str>,
}

impl Literal<'_> {
    pub fn spelling(&self) -> Spelling {
        Spelling::of(self.text)
    }

    /// What memory holds for it as an element of `dtype`.
    pub fn bits(&self, dtype: DType, lexer: &Lexer) -> Result<u64> {
        let misfit = || lexer.error_at(self.position, format!("{} is no {dtype}", self.text));
        encode(dtype, self.text).ok_or_else(misfit)
    }
}

impl<'a> Lexer<'a> {
    pub fn sees_literal(&self) -> bool {
        let first = self.peek_word().split('_').next().unwrap_or_default();
        self.rest().starts_with(|c: char| c == '-' || c.is_ascii_digit())
            || matches!(first, "true" | "false" | "inf" | "NaN")
    }

    pub fn literal(&mut self) -> Result<Literal<'a>> {
        if !self.sees_literal() {
            return Err(self.expected("a number"));
        }
        let bytes = self.rest().as_bytes();
        let continues = |&at: &usize| match bytes[at] {
            b'.' => bytes.get(at + 1).is_some_and(u8::is_ascii_digit),
            b'-' => bytes[at - 1] == b'e',
            byte => byte.is_ascii_alphanumeric() || byte == b'_',
        };
        let position = self.position();
        let whole = self.advance(1 + (1..bytes.len()).take_while(continues).count());
        Ok(match whole.split_once('_') {
            Some((text, suffix)) => Literal { position, text, suffix: Some(suffix) },
            None => Literal { position, text: whole, suffix: None },
        })
    }
}

impl Syntax for f64 {
    fn print(&self, _: &Printer) -> String {
        spell(DType::F64, self.to_bits())
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        parser.literal()?.bits(DType::F64, parser).map(f64::from_bits)
    }
}
