//! Reads words, numbers, strings and lines, and says where a text goes wrong.
//!
//! Tokens are read on demand, since what `16x4` or `0..2` is depends on where it stands. Between tokens, the lexer
//! rests on the next one. A line break ends a line unless a bracket is open, and `#` starts a comment.

/// What is wrong with a text, and where. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// An offset in the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(usize);

#[derive(Clone)]
pub(crate) struct Lexer<'a> {
    text: &'a str,
    at: usize,
    /// That of the line which is being read.
    indentation: usize,
    open_brackets: usize,
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub(super) fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_in_word)
}

/// The digits of a word such as `t12`.
pub(super) fn digits_after<'a>(prefix: &str, word: &'a str) -> Option<&'a str> {
    word.strip_prefix(prefix)
        .filter(|rest| !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit()))
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lexer = Self { text, at: 0, indentation: 0, open_brackets: 0 };
        lexer.find_line();
        lexer
    }

    pub fn position(&self) -> Position {
        Position(self.at)
    }

    pub fn error_at(&self, Position(at): Position, message: impl Into<String>) -> Error {
        let before = &self.text[..at];
        let line_start = before.rfind('\n').map_or(0, |end| end + 1);
        Error {
            line: before.matches('\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
            message: message.into(),
        }
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        self.error_at(self.position(), message)
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = match self.rest().chars().next() {
            None => "the end of the text".into(),
            Some('\n') => "the end of the line".into(),
            Some(c) if is_in_word(c) => format!("`{}`", self.peek_word()),
            Some(c) => format!("`{}`", c.escape_debug()),
        };
        self.error(format!("expected {what}, found {found}"))
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// Passes so many bytes, and rests on the token after them.
    pub(super) fn advance(&mut self, bytes: usize) -> &'a str {
        let token = &self.rest()[..bytes];
        self.at += bytes;
        self.skip_blanks(self.open_brackets > 0);
        token
    }

    fn skip_blanks(&mut self, across_lines: bool) {
        loop {
            match self.rest().bytes().next() {
                Some(b' ' | b'\t' | b'\r') => self.at += 1,
                Some(b'\n') if across_lines => self.at += 1,
                Some(b'#') => self.at += self.rest().find('\n').unwrap_or(self.rest().len()),
                _ => return,
            }
        }
    }

    fn find_line(&mut self) {
        self.skip_blanks(true);
        self.indentation = self.text[..self.at].bytes().rev().take_while(|&byte| byte != b'\n').count();
    }

    pub fn is_finished(&self) -> bool {
        self.rest().is_empty()
    }

    pub fn is_at_end_of_line(&self) -> bool {
        self.is_finished() || self.rest().starts_with('\n')
    }

    /// Goes to the next line that is not blank.
    pub fn end_line(&mut self) -> Result<()> {
        if !self.is_at_end_of_line() {
            return Err(self.expected("the end of the line"));
        }
        self.find_line();
        Ok(())
    }

    /// Goes to the next line that is not blank, whatever is left of this one.
    pub fn skip_line(&mut self) {
        self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        self.find_line();
    }

    pub fn indentation(&self) -> usize {
        self.indentation
    }

    /// The letters, digits and underscores that come next, if any.
    pub fn peek_word(&self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.find(|c| !is_in_word(c)).unwrap_or(rest.len())]
    }

    /// Whether a whole word, or some punctuation, comes next.
    pub fn sees(&self, token: &str) -> bool {
        if token.starts_with(is_in_word) { self.peek_word() == token } else { self.rest().starts_with(token) }
    }

    /// Whether a word such as `t12` comes next.
    pub fn sees_numbered(&self, prefix: &str) -> bool {
        digits_after(prefix, self.peek_word()).is_some()
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let is_next = self.sees(token);
        if is_next {
            self.advance(token.len());
        }
        is_next
    }

    /// Reads tokens that are separated by spaces, as in `on axis`.
    pub fn expect(&mut self, tokens: &str) -> Result<()> {
        match tokens.split(' ').find(|token| !self.eat(token)) {
            Some(missing) => Err(self.expected(&format!("`{missing}`"))),
            None => Ok(()),
        }
    }

    pub(super) fn open(&mut self, bracket: &str) -> Result<()> {
        self.open_brackets += 1;
        self.expect(bracket)
    }

    pub(super) fn close(&mut self, bracket: &str) -> Result<()> {
        self.open_brackets -= 1;
        self.expect(bracket)
    }

    /// The next word, if `meaning` knows it. If not, the error says that `what` was expected.
    pub fn word<T>(&mut self, what: &str, meaning: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        let word = self.peek_word();
        let meant = meaning(word).ok_or_else(|| self.expected(what))?;
        self.advance(word.len());
        Ok(meant)
    }

    /// What is left of the line, up to any comment.
    pub fn rest_of_line(&mut self) -> &'a str {
        self.advance(self.rest().find(['\n', '#']).unwrap_or(self.rest().len()))
    }

    /// A decimal integer, which may have a sign.
    pub fn integer<T: TryFrom<i128>>(&mut self) -> Result<T> {
        let start = self.position();
        let sign = if self.eat("-") { -1 } else { 1 };
        let magnitude: i128 = self.word("an integer", |word| word.parse().ok())?;
        T::try_from(sign * magnitude).map_err(|_| self.error_at(start, "this number is out of range"))
    }

    /// The bytes of a string in double quotes, with Rust's escapes.
    pub fn bytes(&mut self) -> Result<Vec<u8>> {
        let start = self.position();
        if !self.sees("\"") {
            return Err(self.expected("a string in quotes"));
        }
        self.at += 1;
        let mut bytes = Vec::new();
        loop {
            let plain = self.rest().find(['"', '\\', '\n']).unwrap_or(self.rest().len());
            bytes.extend(self.rest()[..plain].bytes());
            self.at += plain;
            if self.is_at_end_of_line() {
                return Err(self.error_at(start, "this string has no closing quote"));
            } else if self.eat("\"") {
                return Ok(bytes);
            }
            self.at += unescape(self.rest(), &mut bytes).ok_or_else(|| self.error("this is no escape"))?;
        }
    }

    pub fn string(&mut self) -> Result<String> {
        let start = self.position();
        String::from_utf8(self.bytes()?).map_err(|_| self.error_at(start, "this string is not UTF-8"))
    }

    /// A word, or any string in quotes.
    pub fn name(&mut self) -> Result<String> {
        if self.sees("\"") {
            self.string()
        } else {
            self.word("a name", |word| is_word(word).then(|| word.into()))
        }
    }
}

/// Appends what the escape at the start of `text` stands for, and returns its length.
fn unescape(text: &str, bytes: &mut Vec<u8>) -> Option<usize> {
    if let Some(rest) = text.strip_prefix("\\x") {
        bytes.push(u8::from_str_radix(rest.get(..2)?, 16).ok()?);
        return Some("\\x00".len());
    }
    if let Some(rest) = text.strip_prefix("\\u{") {
        let (digits, _) = rest.split_once('}')?;
        let c = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
        bytes.extend(c.encode_utf8(&mut [0; 4]).bytes());
        return Some("\\u{}".len() + digits.len());
    }
    bytes.push(match *text.as_bytes().get(1)? {
        b'0' => 0,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        plain @ (b'\\' | b'"' | b'\'') => plain,
        _ => return None,
    });
    Some("\\n".len())
}
