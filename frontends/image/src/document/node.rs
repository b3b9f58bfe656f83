//! A TOML document as a tree whose every part knows its place.

use std::fs;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use crate::error::{Diagnostic, Result, Span};
use crate::limits;

/// The most characters of a text that a message repeats.
const SHOWN_CHARACTERS: usize = 40;

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Flag(bool),
    Number(f64),
    Text(Quoted),
    List(Vec<Node>),
    /// In the order of the file.
    Table(Vec<Field>),
    Date,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub key: String,
    pub key_span: Span,
    pub node: Node,
}

#[derive(Clone, Debug)]
pub struct Quoted {
    pub text: String,
    /// With its quotes.
    pub span: Span,
    /// Where the text starts, if the file has it with no escapes.
    start: Option<usize>,
}

impl Quoted {
    /// A text whose parts have no places of their own.
    pub fn whole(text: &str, span: Span) -> Self {
        Self { text: text.into(), span, start: None }
    }

    /// Where some bytes of the text lie in the file.
    pub fn span_of(&self, part: Span) -> Span {
        self.start.map_or(self.span, |start| Span { start: start + part.start, end: start + part.end })
    }
}

/// The text of a pipeline's file.
pub fn read(path: &Path) -> Result<String> {
    let unreadable = |cause| Diagnostic::invalid(format!("cannot be read: {cause}"));
    let metadata = fs::metadata(path).map_err(unreadable)?;
    // Opening a pipe would wait for its writer.
    if !metadata.is_file() {
        return Err(Diagnostic::invalid("cannot be read: it is not a regular file"));
    }
    if metadata.len() > limits::FILE_BYTES {
        let problem =
            format!("the file has {} bytes, and the limit is {}", metadata.len(), limits::FILE_BYTES);
        return Err(Diagnostic::unsupported(problem).help("give a large table as a parameter"));
    }
    String::from_utf8(fs::read(path).map_err(unreadable)?).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        Diagnostic::invalid(format!("line {line} is not UTF-8 text"))
            .help("TOML is always UTF-8: save the file again with that encoding")
    })
}

pub fn parse(text: &str) -> Result<Node> {
    let table = DeTable::parse(text).map_err(|error| {
        let span = error.span().map(Span::from).unwrap_or_default();
        let diagnostic =
            Diagnostic::invalid(format!("the file is not valid TOML: {}", error.message())).whole().at(span);
        match look_alike(text, span.start) {
            Some(found) => diagnostic.help(format!(
                "the line has the character U+{:04X}, where TOML needs a plain space, quote or minus",
                u32::from(found)
            )),
            None => diagnostic,
        }
    })?;
    Ok(Node { span: Span::default(), content: fields(table.into_inner(), text) })
}

/// A character in the line around `position` that word processors and web pages put in place of a plain one.
fn look_alike(text: &str, position: usize) -> Option<char> {
    let start = text.get(..position)?.rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next()?;
    line.chars().find(|&c| !c.is_ascii() && (c.is_whitespace() || "‘’“”–−\u{200b}".contains(c)))
}

fn fields(table: DeTable, source: &str) -> Content {
    let mut fields: Vec<Field> = table
        .into_iter()
        .map(|(key, value)| Field {
            key_span: key.span().into(),
            key: key.into_inner().into_owned(),
            node: Node::new(value, source),
        })
        .collect();
    fields.sort_by_key(|field| field.key_span.start);
    Content::Table(fields)
}

impl Node {
    fn new(value: toml::Spanned<DeValue>, source: &str) -> Self {
        let span = Span::from(value.span());
        let content = match value.into_inner() {
            DeValue::Boolean(flag) => Content::Flag(flag),
            DeValue::Integer(number) => Content::Number(
                i128::from_str_radix(number.as_str(), number.radix())
                    .map_or(f64::INFINITY, |whole| whole as f64),
            ),
            DeValue::Float(number) => Content::Number(number.as_str().parse().unwrap_or(f64::NAN)),
            DeValue::String(text) => {
                let start = source[span.start..span.end].find(&*text).map(|offset| span.start + offset);
                Content::Text(Quoted { text: text.into_owned(), span, start })
            }
            DeValue::Array(items) => {
                Content::List(items.into_iter().map(|item| Self::new(item, source)).collect())
            }
            DeValue::Table(table) => fields(table, source),
            DeValue::Datetime(_) => Content::Date,
        };
        Self { span, content }
    }

    /// The value that `text` spells, as if it stood at `span`.
    pub(super) fn of_default(text: &str, span: Span) -> Self {
        let value = DeValue::parse(text).expect("a key's default is valid TOML");
        Self { span, ..Self::new(value, text) }
    }

    /// A number, with or without quotes.
    pub fn number(&self) -> Option<f64> {
        match &self.content {
            Content::Number(number) => Some(*number),
            Content::Text(quoted) => {
                quoted.text.trim().parse().ok().filter(|number: &f64| number.is_finite())
            }
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&Quoted> {
        if let Content::Text(quoted) = &self.content { Some(quoted) } else { None }
    }

    /// The items of a list, or else itself alone.
    pub fn items(&self) -> &[Node] {
        if let Content::List(items) = &self.content { items } else { std::slice::from_ref(self) }
    }

    /// What a message calls it.
    pub fn describe(&self) -> String {
        match &self.content {
            Content::Flag(flag) => flag.to_string(),
            Content::Number(number) if number.abs() < 1e15 => number.to_string(),
            Content::Number(number) => format!("{number:e}"),
            Content::Text(quoted) if quoted.text.chars().count() > SHOWN_CHARACTERS => "a long text".into(),
            Content::Text(quoted) => format!("\"{}\"", quoted.text),
            Content::List(items) if items.is_empty() => "an empty list".into(),
            Content::List(items) => format!("a list of {}", items.len()),
            Content::Table(_) => "a table".into(),
            Content::Date => "a date or a time".into(),
        }
    }
}
