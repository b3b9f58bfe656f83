//! Changes of case, by Unicode's simple mappings: one character for another, whatever surrounds it.

use olc_ir::graph::Builder;

use super::flat::FlatText;
use super::unicode::{CharTable, decode, encode};
use crate::Result;

/// Only the first two planes have letters with case.
const CASED_CODE_POINTS: u32 = 0x20000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Case {
    Lower,
    Upper,
}

/// What a locale's name says of case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locale {
    /// Only ASCII letters change.
    Ascii,
    /// I and i differ in their dot, and not only in their case.
    Turkic,
    Unicode,
}

impl Locale {
    pub fn named(name: &str) -> Self {
        match name.split(['_', '-', '.', '@']).next() {
            _ if matches!(name, "C" | "POSIX") => Self::Ascii,
            Some("tr" | "az" | "crh") => Self::Turkic,
            _ => Self::Unicode,
        }
    }

    pub fn change(self, case: Case, letter: char) -> char {
        let further = |by: u32| char::from_u32(u32::from(letter) + by);
        let changed = match (self, case, letter) {
            (Self::Ascii, ..) if !letter.is_ascii() => None,
            (Self::Turkic, Case::Lower, 'I') => Some('ı'),
            (Self::Turkic, Case::Upper, 'i') => Some('İ'),
            // The standard library has the full mappings, which give several characters for these.
            (_, Case::Lower, 'İ') => Some('i'),
            (_, Case::Upper, 'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ') => further(8),
            (_, Case::Upper, 'ᾳ' | 'ῃ' | 'ῳ') => further(9),
            (_, Case::Lower, _) => only(letter.to_lowercase()),
            (_, Case::Upper, _) => only(letter.to_uppercase()),
        };
        changed.unwrap_or(letter)
    }

    pub fn change_text(self, b: &mut Builder, case: Case, text: &FlatText) -> Result<FlatText> {
        let distance = |code: u32| {
            char::from_u32(code).map_or(0, |letter| self.change(case, letter) as i32 - code as i32)
        };
        let distances: Vec<i32> = (0..CASED_CODE_POINTS).map(distance).collect();
        let distances = CharTable::define(b, &distances);
        let codes = decode(b, text.bytes)?;
        let changed = b.map(codes, |code| code + distances.look_up(code))?;
        encode(b, text, changed)
    }
}

fn only(mut letters: impl Iterator<Item = char>) -> Option<char> {
    letters.next().filter(|_| letters.next().is_none())
}
