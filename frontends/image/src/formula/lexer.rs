//! Cuts a formula into tokens.

use crate::document::Quoted;
use crate::error::{Diagnostic, Result, Span, Spanned};

/// Longer ones come before those that they start with.
const SIGNS: [&str; 29] = [
    "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+", "-", "*", "/", "%", "<", ">", "&", "|",
    "!", "?", ":", "=", "(", ")", "[", "]", ",", ";",
];
const WORDS: [(&str, &str); 3] = [("and", "&&"), ("or", "||"), ("not", "not")];
/// The most hyphens that are taken for parts of one name.
const MOST_HYPHENS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Number(f64),
    Name(&'a str),
    Sign(&'static str),
    End,
}

pub struct Lexer<'a> {
    formula: &'a Quoted,
    position: usize,
    /// Whether the token that it gave last is the first of its line.
    pub has_new_line: bool,
    /// Whether the pipeline has this name. It tells a hyphen from a minus.
    is_name: &'a dyn Fn(&str) -> bool,
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '.')).unwrap_or(text.len())
}

impl<'a> Lexer<'a> {
    pub fn new(formula: &'a Quoted, is_name: &'a dyn Fn(&str) -> bool) -> Self {
        Self { formula, position: 0, has_new_line: false, is_name }
    }

    fn rest(&self) -> &'a str {
        &self.formula.text[self.position..]
    }

    fn span(&self, length: usize) -> Span {
        self.formula.span_of(Span { start: self.position, end: self.position + length })
    }

    fn skip_blanks(&mut self) {
        loop {
            self.position = self.formula.text.len() - self.rest().trim_start().len();
            if !self.rest().starts_with('#') {
                return;
            }
            self.position += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    pub fn next(&mut self) -> Result<Spanned<Token<'a>>> {
        let start = self.position;
        self.skip_blanks();
        self.has_new_line = self.formula.text[start..self.position].contains('\n');
        let rest = self.rest();
        let (token, length) = match rest.chars().next() {
            None => (Token::End, 0),
            Some(first) if first.is_ascii_digit() || first == '.' => self.number()?,
            Some(first) if first.is_alphabetic() || first == '_' => self.name(),
            Some(quote @ ('\'' | '"')) => {
                let unclosed = || {
                    Diagnostic::invalid("has a quote in its formula that is never closed").at(self.span(1))
                };
                let length = rest[1..].find(quote).ok_or_else(unclosed)?;
                (Token::Name(&rest[1..=length]), length + 2)
            }
            Some(first) => {
                let sign =
                    SIGNS.into_iter().find(|sign| rest.starts_with(sign)).ok_or_else(|| self.stray(first))?;
                (Token::Sign(sign), sign.len())
            }
        };
        let span = self.span(length);
        self.position += length;
        Ok(Spanned { value: token, span })
    }

    fn stray(&self, character: char) -> Diagnostic {
        let error =
            Diagnostic::invalid(format!("has \"{character}\" in its formula, which means nothing there"))
                .at(self.span(character.len_utf8()));
        match character {
            '^' => error.help("write a ** b for a power, or xor(a, b)"),
            '×' | '·' => error.help("write *"),
            '−' | '–' => error.help("write -"),
            _ => error,
        }
    }

    fn number(&self) -> Result<(Token<'a>, usize)> {
        let rest = self.rest();
        let mut length = word_length(rest);
        let hexadecimal = rest[..length].strip_prefix("0x");
        if hexadecimal.is_none()
            && rest[..length].ends_with(['e', 'E'])
            && rest[length..].starts_with(['+', '-'])
        {
            length += 1 + word_length(&rest[length + 1..]);
        }
        let number = match hexadecimal {
            Some(digits) => u32::from_str_radix(digits, 16).ok().map(f64::from),
            None => rest[..length].trim_end_matches('f').replace('_', "").parse().ok(),
        };
        let malformed =
            || Diagnostic::invalid(format!("has \"{}\" in its formula, which is no number", &rest[..length]));
        Ok((Token::Number(number.ok_or_else(|| malformed().at(self.span(length)))?), length))
    }

    fn name(&self) -> (Token<'a>, usize) {
        let rest = self.rest();
        let first = word_length(rest);
        let longer =
            |&length: &usize| rest[length..].strip_prefix('-').map(|more| length + 1 + word_length(more));
        let has_name = |&length: &usize| (self.is_name)(rest[..length].split('.').next().unwrap_or_default());
        let lengths = std::iter::successors(Some(first), longer).skip(1).take(MOST_HYPHENS);
        let length =
            lengths.filter(has_name).last().filter(|_| !rest[..first].contains('.')).unwrap_or(first);
        let name = &rest[..length];
        let word = WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(name));
        (word.map_or(Token::Name(name), |(_, sign)| Token::Sign(sign)), length)
    }
}
