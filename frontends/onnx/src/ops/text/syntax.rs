//! Reads a pattern in RE2's syntax, by writing it again in that of `regex-syntax`.
//!
//! The two give other meanings to the same text. In RE2, `\w`, `\d`, `\s` and `\b` know only ASCII,
//! classes do not nest, and a brace that starts no count is a literal. So every literal is written as its code.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind};

use crate::{Error, Result};

/// The most copies that a count may ask for, as in RE2.
const MAX_COUNT: u32 = 1000;
/// The most characters of a pattern that a message quotes.
const MAX_QUOTED: usize = 80;

/// The error says what is wrong with the pattern.
type Parsed<T> = std::result::Result<T, String>;

pub struct Pattern {
    pub hir: Hir,
    source: String,
}

impl Pattern {
    pub fn literal(text: &str) -> Self {
        Self { hir: Hir::literal(text.as_bytes()), source: text.into() }
    }

    pub fn any_of(patterns: &[Self]) -> Self {
        let hir = Hir::alternation(patterns.iter().map(|pattern| pattern.hir.clone()).collect());
        let sources: Vec<&str> = patterns.iter().map(|pattern| pattern.source.as_str()).collect();
        Self { hir, source: sources.join("|") }
    }

    /// Whether each match is one character, whatever surrounds it.
    pub fn is_one_character(&self) -> bool {
        match self.hir.kind() {
            HirKind::Class(_) => true,
            HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).chars().count() == 1,
            _ => false,
        }
    }

    pub fn too_large(&self) -> Error {
        Error::unsupported(format!("has the pattern {}, whose table would be too large", quote(&self.source)))
            .help("shorten its counted repeats, such as {20}, or its lists of alternatives")
    }
}

fn quote(source: &str) -> String {
    let visible = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
    let start: String = source.chars().take(MAX_QUOTED).map(visible).collect();
    format!("\"{start}{}\"", if source.chars().count() > MAX_QUOTED { "..." } else { "" })
}

pub fn parse(source: &str) -> Result<Pattern> {
    let translated = Translator { rest: source, output: String::new() }.pattern();
    let hir = translated.and_then(|translated| {
        ParserBuilder::new().build().parse(&translated).map_err(|error| match error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            other => other.to_string(),
        })
    });
    let hir = hir.map_err(|problem| {
        Error::invalid(format!("cannot read the pattern {}: {problem}", quote(source))).help(
            r"patterns have RE2's syntax, in which \w is ASCII and [\pL\pN_] is any script's word character",
        )
    })?;
    Ok(Pattern { hir, source: source.into() })
}

struct Translator<'a> {
    rest: &'a str,
    output: String,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Takes the text up to `end`, and `end`.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    /// Takes up to `most` characters that pass `test`, which only ASCII does.
    fn take_while(&mut self, most: usize, test: impl Fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.bytes().take(most).take_while(test).count());
        self.rest = rest;
        taken
    }

    fn write_literal(&mut self, literal: char) {
        self.output += &format!("\\x{{{:x}}}", u32::from(literal));
    }

    fn pattern(mut self) -> Parsed<String> {
        let mut after_repeat = false;
        while !self.rest.is_empty() {
            let is_repeat = self.repeat()?;
            if is_repeat && after_repeat {
                return Err("a repeat is repeated".into());
            }
            if !is_repeat {
                self.item()?;
            }
            after_repeat = is_repeat;
        }
        Ok(self.output)
    }

    /// Copies `*`, `+`, `?` or a count, if one is next.
    fn repeat(&mut self) -> Parsed<bool> {
        let start = self.rest;
        if !(self.eat("*") || self.eat("+") || self.eat("?") || self.count()?) {
            self.rest = start;
            return Ok(false);
        }
        self.output += &start[..start.len() - self.rest.len()];
        // The longest match is taken, whether or not a repeat is greedy.
        self.eat("?");
        Ok(true)
    }

    /// Takes `{n}`, `{n,}` or `{n,m}`.
    fn count(&mut self) -> Parsed<bool> {
        if !self.eat("{") {
            return Ok(false);
        }
        let least = self.take_while(usize::MAX, u8::is_ascii_digit);
        let most = if self.eat(",") { self.take_while(usize::MAX, u8::is_ascii_digit) } else { "" };
        let is_padded = |number: &str| number.len() > 1 && number.starts_with('0');
        if least.is_empty() || is_padded(least) || is_padded(most) || !self.eat("}") {
            return Ok(false);
        }
        let fits =
            |number: &str| number.is_empty() || number.parse().is_ok_and(|count: u32| count <= MAX_COUNT);
        if fits(least) && fits(most) { Ok(true) } else { Err(format!("a count is over {MAX_COUNT}")) }
    }

    fn item(&mut self) -> Parsed<()> {
        if self.eat("[") {
            self.class()?;
        } else if self.eat("(?") {
            self.group()?;
        } else if self.eat(r"\Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            quoted.chars().for_each(|literal| self.write_literal(literal));
        } else if let Some(assertion) = [r"\A", r"\z", r"\b", r"\B"].into_iter().find(|name| self.eat(name)) {
            self.output += &format!("(?-u:{assertion})");
        } else if let Some(operator) = ["(", ")", "|", ".", "^", "$"].into_iter().find(|name| self.eat(name))
        {
            self.output += operator;
        } else if !self.escaped_class()? {
            let literal = self.literal()?;
            self.write_literal(literal);
        }
        Ok(())
    }

    /// What follows `(?`.
    fn group(&mut self) -> Parsed<()> {
        if ["=", "!", "<=", "<!"].iter().any(|look| self.rest.starts_with(look)) {
            return Err("there is no look-ahead or look-behind".into());
        }
        if self.eat("P<") || self.eat("<") {
            self.until(">").ok_or("a group's name has no end")?;
            self.output += "(?:";
            return Ok(());
        }
        let flags = self.take_while(usize::MAX, |flag| b"imsU-".contains(flag));
        match self.next() {
            Some(')') if flags.is_empty() => {}
            Some(end @ (':' | ')')) => self.output += &format!("(?{flags}{end}"),
            Some(other) => return Err(format!("there is no flag {other:?}")),
            None => return Err("a group has no end".into()),
        }
        Ok(())
    }

    /// What follows `[`.
    fn class(&mut self) -> Parsed<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.output += opening;
        loop {
            if self.rest.is_empty() {
                return Err("a class has no end".into());
            }
            if !self.named_class()? && !self.escaped_class()? {
                let first = self.literal()?;
                self.write_literal(first);
                if !self.rest.starts_with("-]") && self.eat("-") {
                    let last = self.literal()?;
                    self.output += "-";
                    self.write_literal(last);
                }
            }
            if self.eat("]") {
                self.output += "]";
                return Ok(());
            }
        }
    }

    /// Copies a class such as `[:alpha:]`, if one is next.
    fn named_class(&mut self) -> Parsed<bool> {
        let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) else {
            return Ok(false);
        };
        regex_syntax::ast::ClassAsciiKind::from_name(name.strip_prefix('^').unwrap_or(name))
            .ok_or_else(|| format!("there is no class {}", quote(name)))?;
        self.output += &format!("[:{name}:]");
        self.rest = rest;
        Ok(true)
    }

    /// Copies a class such as `\w` or `\pL`, if one is next.
    fn escaped_class(&mut self) -> Parsed<bool> {
        let &[b'\\', letter, ..] = self.rest.as_bytes() else { return Ok(false) };
        if !b"dswp".contains(&letter.to_ascii_lowercase()) {
            return Ok(false);
        }
        self.rest = &self.rest[2..];
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            b'd' => "0-9".into(),
            b's' => r"\t\n\f\r ".into(),
            b'w' => "0-9A-Za-z_".into(),
            _ => {
                let braced = self.eat("{");
                negated ^= braced && self.eat("^");
                let name = self.take_while(if braced { usize::MAX } else { 1 }, |&c| {
                    c.is_ascii_alphabetic() || c == b'_'
                });
                match name {
                    _ if name.is_empty() || (braced && !self.eat("}")) => {
                        return Err(r"\p needs the name of a script or a category".into());
                    }
                    // RE2 leaves out the code points that are not assigned.
                    "C" => r"\p{Cc}\p{Cf}\p{Co}".into(),
                    // No string holds a surrogate, or a NUL.
                    "Cs" => r"\x00".into(),
                    _ => format!(r"\p{{{name}}}"),
                }
            }
        };
        self.output += &format!("[{}{members}]", if negated { "^" } else { "" });
        Ok(true)
    }

    /// One character, which may be escaped.
    fn literal(&mut self) -> Parsed<char> {
        const CUT_SHORT: &str = "it ends too soon";
        if !self.eat("\\") {
            return Ok(self.next().ok_or(CUT_SHORT)?);
        }
        let coded = |digits: &str, radix: u32| {
            let code = u32::from_str_radix(digits, radix).ok();
            code.and_then(char::from_u32).ok_or_else(|| "an escape is not the code of a character".into())
        };
        match self.take_while(3, |digit| (b'0'..=b'7').contains(digit)) {
            "" => {}
            digits if digits.len() > 1 || digits == "0" => return coded(digits, 8),
            _ => return Err("there are no backreferences".into()),
        }
        match self.next().ok_or(CUT_SHORT)? {
            'x' if self.eat("{") => coded(self.until("}").ok_or(CUT_SHORT)?, 16),
            'x' => match self.take_while(2, u8::is_ascii_hexdigit) {
                digits if digits.len() == 2 => coded(digits, 16),
                _ => Err(r"\x needs two digits, or braces".into()),
            },
            'a' => Ok('\x07'),
            'f' => Ok('\x0C'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'v' => Ok('\x0B'),
            'C' => Err(r"olc lacks \C, which matches a part of a character".into()),
            other if other.is_ascii() && !other.is_ascii_alphanumeric() => Ok(other),
            other => Err(format!("there is no escape \\{other}")),
        }
    }
}
