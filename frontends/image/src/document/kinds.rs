//! The kinds of value that many keys share.

use serde_json::{Value as Json, json};

use super::key::{Kind, Misfit};
use super::node::{Content, Node, Quoted};
use super::spelling;
use crate::error::{Span, Spanned};
use crate::limits;

type Result<T> = std::result::Result<T, Misfit>;

#[derive(Clone, Copy)]
pub struct Flag;

impl Kind for Flag {
    type Value = bool;

    fn read(&self, node: &Node) -> Result<bool> {
        match &node.content {
            Content::Flag(flag) => Ok(*flag),
            Content::Text(quoted) => spelling::folded(&quoted.text).parse().map_err(|_| Misfit::of(node)),
            _ => Err(Misfit::of(node)),
        }
    }

    fn words(&self) -> String {
        "true or false".into()
    }

    fn schema(&self) -> Json {
        json!({"type": "boolean"})
    }
}

#[derive(Clone, Copy)]
pub struct Whole {
    pub least: i64,
    pub most: i64,
}

impl Whole {
    fn of(self, number: f64) -> Option<i64> {
        Some(number as i64).filter(|whole| number.fract() == 0.0 && (self.least..=self.most).contains(whole))
    }
}

impl Kind for Whole {
    type Value = i64;

    fn read(&self, node: &Node) -> Result<i64> {
        node.number().and_then(|number| self.of(number)).ok_or_else(|| Misfit::of(node))
    }

    fn words(&self) -> String {
        match self.least == self.most {
            true => format!("the number {}", self.least),
            false => format!("a whole number from {} to {}", self.least, self.most),
        }
    }

    fn schema(&self) -> Json {
        json!({"type": "integer", "minimum": self.least, "maximum": self.most})
    }
}

#[derive(Clone, Copy)]
pub struct Real {
    pub least: f64,
    pub most: f64,
}

impl Kind for Real {
    type Value = f64;

    fn read(&self, node: &Node) -> Result<f64> {
        node.number()
            .filter(|number| (self.least..=self.most).contains(number))
            .ok_or_else(|| Misfit::of(node))
    }

    fn words(&self) -> String {
        format!("a number from {} to {}", self.least, self.most)
    }

    fn schema(&self) -> Json {
        json!({"type": "number", "minimum": self.least, "maximum": self.most})
    }
}

/// Text that is not empty, and the words for what it is.
#[derive(Clone, Copy)]
pub struct Text(pub &'static str);

impl Kind for Text {
    type Value = Spanned<String>;

    fn read(&self, node: &Node) -> Result<Spanned<String>> {
        let quoted =
            node.text().filter(|quoted| !quoted.text.trim().is_empty()).ok_or_else(|| Misfit::of(node))?;
        Ok(Spanned { value: quoted.text.clone(), span: node.span })
    }

    fn words(&self) -> String {
        self.0.into()
    }

    fn schema(&self) -> Json {
        json!({"type": "string", "minLength": 1})
    }
}

fn one_or_more(item: Json) -> Json {
    json!({"anyOf": [item, {"type": "array", "items": item, "minItems": 1}]})
}

fn items(node: &Node) -> Result<&[Node]> {
    Some(node.items())
        .filter(|items| (1..=limits::ENTRIES).contains(&items.len()))
        .ok_or_else(|| Misfit::of(node))
}

/// A name, or a list of them.
#[derive(Clone, Copy)]
pub struct Names;

impl Kind for Names {
    type Value = Vec<Spanned<String>>;

    fn read(&self, node: &Node) -> Result<Self::Value> {
        items(node)?.iter().map(|item| Text("a name").read(item)).collect()
    }

    fn words(&self) -> String {
        "a name or a list of names".into()
    }

    fn schema(&self) -> Json {
        one_or_more(json!({"type": "string"}))
    }
}

/// A text or a list of them, whose parts an error can point at.
#[derive(Clone, Copy)]
pub struct Texts;

impl Kind for Texts {
    type Value = Vec<Quoted>;

    fn read(&self, node: &Node) -> Result<Vec<Quoted>> {
        let help = || Some("put it in quotes".to_owned());
        let text =
            |item: &Node| item.text().cloned().ok_or_else(|| Misfit { help: help(), ..Misfit::of(item) });
        items(node)?.iter().map(text).collect()
    }

    fn words(&self) -> String {
        "a text or a list of texts".into()
    }

    fn schema(&self) -> Json {
        one_or_more(json!({"type": "string"}))
    }
}

/// Each choice has its name first, and then the other words for it.
#[derive(Clone, Copy)]
pub struct Choice<T: 'static>(pub &'static [(T, &'static [&'static str])]);

impl<T: Copy> Choice<T> {
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|(_, words)| words[0])
    }

    pub fn find(self, word: &str) -> Option<T> {
        self.0
            .iter()
            .find(|(_, words)| words.iter().any(|own| spelling::same(own, word)))
            .map(|(value, _)| *value)
    }

    pub fn name(self, value: T) -> &'static str
    where
        T: PartialEq,
    {
        self.0.iter().find(|(own, _)| *own == value).expect("every value has a name").1[0]
    }
}

impl<T: Copy> Kind for Choice<T> {
    type Value = T;

    fn read(&self, node: &Node) -> Result<T> {
        let word = &node.text().ok_or_else(|| Misfit::of(node))?.text;
        self.find(word)
            .ok_or_else(|| Misfit { help: spelling::suggestion(word, self.names()), ..Misfit::of(node) })
    }

    fn words(&self) -> String {
        spelling::list(self.names(), "or")
    }

    fn schema(&self) -> Json {
        json!({"enum": self.0.iter().flat_map(|(_, words)| *words).collect::<Vec<_>>()})
    }
}

/// The size of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub width: i64,
    pub height: i64,
}

impl Extent {
    pub fn area(self) -> i64 {
        self.width * self.height
    }
}

/// One number for both sides of a window, or one for each.
#[derive(Clone, Copy)]
pub struct Sides(pub Whole);

impl Kind for Sides {
    type Value = Extent;

    fn read(&self, node: &Node) -> Result<Extent> {
        if let Some((width, height)) = node.text().and_then(|quoted| quoted.text.split_once(['x', 'X', '×']))
        {
            let side = |text: &str| self.0.of(text.trim().parse().ok()?);
            let extent = side(width).zip(side(height)).map(|(width, height)| Extent { width, height });
            return extent.ok_or_else(|| Misfit::of(node));
        }
        match node.items() {
            [side] => self.0.read(side).map(|side| Extent { width: side, height: side }),
            [width, height] => Ok(Extent { width: self.0.read(width)?, height: self.0.read(height)? }),
            _ => Err(Misfit::of(node)),
        }
    }

    fn words(&self) -> String {
        format!("{}, or two as [width, height]", self.0.words())
    }

    fn schema(&self) -> Json {
        let side = self.0.schema();
        json!({"anyOf": [side, {"type": "array", "items": side, "minItems": 2, "maxItems": 2}]})
    }
}

#[derive(Clone, Debug)]
pub struct Literal {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

#[derive(Clone, Debug)]
pub enum Operand {
    Literal(Literal),
    /// A parameter, or a tensor that a stage makes.
    Named(Spanned<String>),
}

/// Numbers that are in the file, or else the name of some that a run gives.
#[derive(Clone, Copy)]
pub struct Numbers {
    /// How deep lists may lie in each other.
    most_rank: usize,
    are_finite: bool,
    words: &'static str,
}

impl Numbers {
    pub const ONE: Self = Self::new(0, "a number");
    pub const EACH_CHANNEL: Self = Self::new(1, "a number, a list with one for each channel");
    /// The value of a pixel, which in floats may be infinite or NaN.
    pub const PIXEL: Self = Self { are_finite: false, ..Self::EACH_CHANNEL };
    pub const LIST: Self = Self::new(1, "a list of numbers");
    pub const ROWS: Self = Self::new(2, "a list of numbers, a list of such rows");

    const fn new(most_rank: usize, words: &'static str) -> Self {
        Self { most_rank, are_finite: true, words }
    }

    fn literal(&self, node: &Node, most_rank: usize) -> Result<Literal> {
        let items = match &node.content {
            Content::List(items) if most_rank > 0 && !items.is_empty() => items,
            _ => {
                let number = node.number().filter(|number| number.is_finite() || !self.are_finite);
                return Ok(Literal {
                    shape: Vec::new(),
                    values: vec![number.ok_or_else(|| Misfit::of(node))?],
                });
            }
        };
        let mut whole = self.literal(&items[0], most_rank - 1)?;
        for item in &items[1..] {
            let part = self.literal(item, most_rank - 1)?;
            if part.shape != whole.shape {
                let help = format!("all rows must be like the first, which is {}", items[0].describe());
                return Err(Misfit { help: Some(help), ..Misfit::of(item) });
            }
            whole.values.extend(part.values);
        }
        whole.shape.insert(0, items.len());
        Ok(whole)
    }
}

impl Kind for Numbers {
    type Value = Operand;

    fn read(&self, node: &Node) -> Result<Operand> {
        match node.text().filter(|_| node.number().is_none()) {
            Some(name) => Ok(Operand::Named(Spanned { value: name.text.clone(), span: node.span })),
            None => self.literal(node, self.most_rank).map(Operand::Literal),
        }
    }

    fn words(&self) -> String {
        format!("{} or a parameter's name", self.words)
    }

    fn schema(&self) -> Json {
        let literal = (0..self.most_rank).fold(json!({"type": "number"}), |item, _| one_or_more(item));
        json!({"anyOf": [literal, {"type": "string"}]})
    }
}

/// A table with keys of its own, and the name of its definition in the JSON Schema.
#[derive(Clone, Copy)]
pub struct Subtable(pub &'static str);

impl Kind for Subtable {
    type Value = Node;

    fn read(&self, node: &Node) -> Result<Node> {
        if let Content::Table(_) = node.content { Ok(node.clone()) } else { Err(Misfit::of(node)) }
    }

    fn words(&self) -> String {
        "a table".into()
    }

    fn schema(&self) -> Json {
        json!({"$ref": format!("#/definitions/{}", self.0)})
    }
}

/// One of several tables of a kind.
pub struct Entry {
    /// The name that it has outside its table.
    pub name: Option<Spanned<String>>,
    pub node: Node,
}

/// Tables as `[[inputs]]`, as `[inputs.NAME]`, or one as `[input]`. A name alone has an empty table.
#[derive(Clone, Copy)]
pub struct Entries(pub Subtable);

impl Kind for Entries {
    type Value = Vec<Entry>;

    fn read(&self, node: &Node) -> Result<Vec<Entry>> {
        let is_table = |node: &Node| matches!(node.content, Content::Table(_));
        let named = |name: &str, span: Span| Some(Spanned { value: name.to_owned(), span });
        let entry = |item: &Node| match item.text() {
            Some(name) => Ok(Entry {
                name: named(&name.text, item.span),
                node: Node { span: item.span, content: Content::Table(Vec::new()) },
            }),
            None => Ok(Entry { name: None, node: self.0.read(item)? }),
        };
        let entries: Vec<Entry> = match &node.content {
            Content::Table(fields)
                if !fields.is_empty() && fields.iter().all(|field| is_table(&field.node)) =>
            {
                fields
                    .iter()
                    .map(|field| Entry { name: named(&field.key, field.key_span), node: field.node.clone() })
                    .collect()
            }
            _ => node.items().iter().map(entry).collect::<Result<_>>()?,
        };
        match entries.get(limits::ENTRIES) {
            Some(extra) => {
                Err(Misfit { span: extra.node.span, found: entries.len().to_string(), help: None })
            }
            None => Ok(entries),
        }
    }

    fn words(&self) -> String {
        format!("up to {} tables", limits::ENTRIES)
    }

    fn schema(&self) -> Json {
        let table = self.0.schema();
        let list = json!({"type": "array", "items": {"anyOf": [table, {"type": "string"}]}, "maxItems": limits::ENTRIES});
        json!({"anyOf": [list, table, {"type": "object", "additionalProperties": table}]})
    }
}
