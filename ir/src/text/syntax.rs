//! Things that are written on one line, each with its printer beside its parser.
//!
//! The macros list the variants of an enum or the fields of a struct once, for both directions. One that is
//! missing from its list does not compile.

use std::collections::BTreeMap;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};

use super::lexer::digits_after;
use super::{Parser, Printer, Result, join};
use crate::{Axis, DType};

pub(crate) trait Syntax: Sized {
    fn print(&self, printer: &Printer) -> String;

    fn parse(parser: &mut Parser) -> Result<Self>;

    /// How a [`Record`] shows a field of this type, unless it leaves it out.
    fn print_field(&self, name: &str, printer: &Printer) -> Option<String> {
        Some(format!("{name} {}", self.print(printer)))
    }

    /// Like [`Self::print_field`], for a field that starts a line and may take several.
    fn print_row(&self, name: &str, printer: &Printer) -> Option<String> {
        self.print_field(name, printer)
    }

    /// What follows the field's name.
    fn parse_field(parser: &mut Parser) -> Result<Self> {
        Self::parse(parser)
    }

    /// The value of a field that is left out, if it may be.
    fn absent() -> Option<Self> {
        None
    }
}

impl Printer {
    pub fn show(&self, item: &impl Syntax) -> String {
        item.print(self)
    }
}

impl Parser<'_> {
    pub fn read<T: Syntax>(&mut self) -> Result<T> {
        T::parse(self)
    }

    /// What follows `tokens`.
    pub fn read_after<T: Syntax>(&mut self, tokens: &str) -> Result<T> {
        self.expect(tokens)?;
        self.read()
    }

    /// What follows `token`, if that comes next.
    pub fn read_if<T: Syntax>(&mut self, token: &str) -> Result<Option<T>> {
        self.eat(token).then(|| self.read()).transpose()
    }
}

/// An enum whose variants are words.
pub(crate) trait Keyword: Copy {
    fn keyword(self) -> &'static str;

    fn from_keyword(word: &str) -> Option<Self>;
}

/// Implements [`Keyword`] and [`Syntax`], as in `keywords!(Side, "a side": Left "left", Right "right")`.
macro_rules! keywords {
    ($type:ty, $noun:literal: $($variant:ident $word:literal),+ $(,)?) => {
        impl $crate::text::Keyword for $type {
            fn keyword(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }

            fn from_keyword(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl $crate::text::Syntax for $type {
            fn print(&self, _: &$crate::text::Printer) -> String {
                $crate::text::Keyword::keyword(*self).into()
            }

            fn parse(parser: &mut $crate::text::Parser) -> $crate::text::Result<Self> {
                parser.word($noun, $crate::text::Keyword::from_keyword)
            }
        }
    };
}
pub(crate) use keywords;

/// A handle that is written as a prefix and its number, which parsing keeps.
pub(crate) trait Numbered: EntityRef {
    const PREFIX: &'static str;
    const NOUN: &'static str;
    /// What bounds the table that the numbers index.
    const LIMIT: usize;
}

impl Parser<'_> {
    /// A name such as `t12`.
    pub fn numbered<T: Numbered>(&mut self) -> Result<T> {
        let start = self.position();
        let digits = digits_after(T::PREFIX, self.peek_word());
        let digits =
            digits.ok_or_else(|| self.expected(&format!("{}, such as `{}0`", T::NOUN, T::PREFIX)))?;
        let number = digits.parse().ok().filter(|&number| number < T::LIMIT);
        let number = number.ok_or_else(|| self.error(format!("this number must be below {}", T::LIMIT)))?;
        self.advance(T::PREFIX.len() + digits.len());
        self.mentions.entry(T::PREFIX).or_default().entry(number).or_insert(start);
        Ok(T::new(number))
    }

    /// Leaves the names of one kind that have been read so far out of the next [check](Self::check_defined).
    pub fn forget<T: Numbered>(&mut self) {
        self.mentions.remove(T::PREFIX);
    }

    /// Checks that each name of one kind which has been read since the last such check is defined.
    pub fn check_defined<T: Numbered>(&mut self, is_defined: impl Fn(T) -> bool) -> Result<()> {
        let mentions = self.mentions.remove(T::PREFIX).unwrap_or_default();
        let undefined = mentions.into_iter().filter(|&(number, _)| !is_defined(T::new(number)));
        match undefined.min_by_key(|&(_, position)| position) {
            Some((number, position)) => {
                Err(self.error_at(position, format!("{}{number} is not defined", T::PREFIX)))
            }
            None => Ok(()),
        }
    }
}

/// The usual [`Numbered::LIMIT`].
pub(crate) const MAX_NUMBERED: usize = 1 << 22;

/// Implements [`Numbered`] and [`Syntax`], as in `numbered!(Value, "t", "a tensor")`.
macro_rules! numbered {
    ($type:ty, $prefix:literal, $noun:literal) => {
        $crate::text::numbered!($type, $prefix, $noun, $crate::text::MAX_NUMBERED);
    };
    ($type:ty, $prefix:literal, $noun:literal, $limit:expr) => {
        impl $crate::text::Numbered for $type {
            const PREFIX: &'static str = $prefix;
            const NOUN: &'static str = $noun;
            const LIMIT: usize = $limit;
        }

        impl $crate::text::Syntax for $type {
            fn print(&self, _: &$crate::text::Printer) -> String {
                self.to_string()
            }

            fn parse(parser: &mut $crate::text::Parser) -> $crate::text::Result<Self> {
                parser.numbered()
            }
        }
    };
}
pub(crate) use numbered;

/// A struct that is written as its fields, as in `start 0, count n, ragged`, and in braces within another.
/// A field that is false, empty, `None` or the expression 0 is left out.
pub(crate) trait Record: Sized {
    fn print_fields(&self, printer: &Printer) -> String;

    fn parse_fields(parser: &mut Parser) -> Result<Self>;
}

/// The text of a [`Record`] whose fields are in the variables of their names.
macro_rules! print_fields {
    ($printer:ident; $($field:ident),+) => {{
        let fields = [$($crate::text::Syntax::print_field($field, stringify!($field), $printer)),+];
        $crate::text::join(fields.into_iter().flatten())
    }};
}
pub(crate) use print_fields;

/// Like [`print_fields`], with a line for each.
macro_rules! print_rows {
    ($printer:ident; $($field:ident),+) => {
        [$($crate::text::Syntax::print_row($field, stringify!($field), $printer)),+]
            .into_iter()
            .flatten()
            .map(|row| row + "\n")
            .collect::<String>()
    };
}
pub(crate) use print_rows;

/// Reads fields in any order with [`Parser::fields`] or [`Parser::rows`], into the variables of their names.
macro_rules! parse_fields {
    ($parser:ident.$each:ident; $($field:ident),+) => {
        let start = $parser.position();
        $(let mut $field = None;)+
        $parser.$each(|parser| {
            $(if $field.is_none() && parser.eat(stringify!($field)) {
                $field = Some($crate::text::Syntax::parse_field(parser)?);
                return Ok(());
            })+
            Err(parser.expected(concat!("one of these, once:", $(" `", stringify!($field), "`"),+)))
        })?;
        $(let $field = $field
            .or_else($crate::text::Syntax::absent)
            .ok_or_else(|| $parser.error_at(start, concat!("this lacks `", stringify!($field), "`")))?;)+
    };
}
pub(crate) use parse_fields;

/// Implements [`Record`] and [`Syntax`], as in `records! { Run { start, count, ragged } }`. After `= default`, the
/// whole record is left out of another where it has that value.
macro_rules! records {
    ($($type:ty { $($field:ident),+ $(,)? } $(= $default:ident)?)+) => {$(
        impl $crate::text::Record for $type {
            fn print_fields(&self, printer: &$crate::text::Printer) -> String {
                let Self { $($field),+ } = self;
                $crate::text::print_fields!(printer; $($field),+)
            }

            fn parse_fields(parser: &mut $crate::text::Parser) -> $crate::text::Result<Self> {
                $crate::text::parse_fields!(parser.fields; $($field),+);
                Ok(Self { $($field),+ })
            }
        }

        impl $crate::text::Syntax for $type {
            fn print(&self, printer: &$crate::text::Printer) -> String {
                format!("{{{}}}", $crate::text::Record::print_fields(self, printer))
            }

            fn parse(parser: &mut $crate::text::Parser) -> $crate::text::Result<Self> {
                parser.enclosed("{}", $crate::text::Record::parse_fields)
            }

            $(fn print_field(&self, name: &str, printer: &$crate::text::Printer) -> Option<String> {
                (*self != Self::$default()).then(|| format!("{name} {}", printer.show(self)))
            }

            fn absent() -> Option<Self> {
                Some(Self::$default())
            })?
        }
    )+};
}
pub(crate) use records;

/// Implements [`Syntax`] for an enum whose variants are a word, and then nothing, one item or a record, as in
/// `variants!(Role, "a role": Pack "pack", Compute "compute" (node), Copy "copy" { source, target })`.
macro_rules! variants {
    (@parse $parser:ident, $variant:ident) => { Ok(Self::$variant) };
    (@parse $parser:ident, $variant:ident ($item:ident)) => { $parser.read().map(Self::$variant) };
    (@parse $parser:ident, $variant:ident { $($field:ident),+ }) => {
        $parser.enclosed("{}", |parser| {
            $crate::text::parse_fields!(parser.fields; $($field),+);
            Ok(Self::$variant { $($field),+ })
        })
    };
    ($type:ty, $noun:literal: $($variant:ident $word:literal $(($item:ident))? $({ $($field:ident),+ })?),+ $(,)?) => {
        impl $crate::text::Syntax for $type {
            fn print(&self, printer: &$crate::text::Printer) -> String {
                match self {$(
                    Self::$variant $(($item))? $({ $($field),+ })? => [
                        String::from($word),
                        $(printer.show($item),)?
                        $(format!("{{{}}}", $crate::text::print_fields!(printer; $($field),+)),)?
                    ]
                    .join(" "),
                )+}
            }

            fn parse(parser: &mut $crate::text::Parser) -> $crate::text::Result<Self> {
                $(if parser.eat($word) {
                    return $crate::text::variants!(@parse parser, $variant $(($item))? $({ $($field),+ })?);
                })+
                Err(parser.expected($noun))
            }
        }
    };
}
pub(crate) use variants;

keywords!(DType, "a type, such as `f32`":
    Bool "bool", I8 "i8", U8 "u8", I16 "i16", U16 "u16", I32 "i32", U32 "u32", I64 "i64", U64 "u64",
    F16 "f16", BF16 "bf16", F32 "f32", F64 "f64",
);

// A set of axes has a bit for each.
numbered!(Axis, "i", "an axis", u128::BITS as usize);

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Syntax for $type {
            fn print(&self, _: &Printer) -> String {
                self.to_string()
            }

            fn parse(parser: &mut Parser) -> Result<Self> {
                parser.integer()
            }
        }
    )+};
}

integers!(u8, u16, u32, u64, usize, i32, i64);

impl Syntax for String {
    fn print(&self, _: &Printer) -> String {
        format!("{self:?}")
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        parser.string()
    }

    fn print_field(&self, name: &str, _: &Printer) -> Option<String> {
        (!self.is_empty()).then(|| format!("{name} {self:?}"))
    }

    fn absent() -> Option<Self> {
        Some(Self::new())
    }
}

/// As a field, it is its name alone.
impl Syntax for bool {
    fn print(&self, _: &Printer) -> String {
        self.to_string()
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        parser.word("`true` or `false`", |word| word.parse().ok())
    }

    fn print_field(&self, name: &str, _: &Printer) -> Option<String> {
        self.then(|| name.into())
    }

    fn parse_field(_: &mut Parser) -> Result<Self> {
        Ok(true)
    }

    fn absent() -> Option<Self> {
        Some(false)
    }
}

/// Where it cannot be left out, `None` is `()`.
impl<T: Syntax> Syntax for Option<T> {
    fn print(&self, printer: &Printer) -> String {
        self.as_ref().map_or("()".into(), |item| item.print(printer))
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        if parser.eat("()") { Ok(None) } else { parser.read().map(Some) }
    }

    fn print_field(&self, name: &str, printer: &Printer) -> Option<String> {
        self.as_ref().map(|item| format!("{name} {}", item.print(printer)))
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

/// A field that is a list, with a line for each item if they are too long for one.
fn list_row(name: &str, items: Vec<String>) -> Option<String> {
    const LINE_BYTES: usize = 100;
    let line = format!("{name} [{}]", items.join(", "));
    match items.len() {
        0 => None,
        2.. if line.len() > LINE_BYTES => Some(format!("{name} [\n  {}\n]", items.join(",\n  "))),
        _ => Some(line),
    }
}

/// Implements [`Syntax`] for a collection, which is written in square brackets and left out if it is empty.
macro_rules! collection {
    (impl[$($generics:tt)+] $type:ty, |$this:ident, $printer:ident| $items:expr, |$parser:ident| $parse:expr) => {
        impl<$($generics)+> Syntax for $type {
            fn print(&self, $printer: &Printer) -> String {
                let $this = self;
                format!("[{}]", join($items))
            }

            fn parse($parser: &mut Parser) -> Result<Self> {
                $parse
            }

            fn print_field(&self, name: &str, printer: &Printer) -> Option<String> {
                Some(self.print(printer)).filter(|list| list != "[]").map(|list| format!("{name} {list}"))
            }

            fn print_row(&self, name: &str, $printer: &Printer) -> Option<String> {
                let $this = self;
                list_row(name, $items.collect())
            }

            fn absent() -> Option<Self> {
                Some(Self::new())
            }
        }
    };
}

fn print_entry(key: &impl Syntax, value: &impl Syntax, printer: &Printer) -> String {
    format!("{}: {}", key.print(printer), value.print(printer))
}

fn parse_entries<K: Syntax, V: Syntax>(parser: &mut Parser) -> Result<Vec<(K, V)>> {
    parser.list("[]", |parser| Ok((parser.read()?, parser.read_after(":")?)))
}

collection!(
    impl[T: Syntax] Vec<T>,
    |list, printer| list.iter().map(|item| item.print(printer)),
    |parser| parser.list("[]", T::parse)
);
collection!(
    impl[K: EntityRef, V: Syntax] PrimaryMap<K, V>,
    |map, printer| map.values().map(|item| item.print(printer)),
    |parser| parser.list("[]", V::parse).map(Self::from_iter)
);
collection!(
    impl[K: Syntax + Ord, V: Syntax] BTreeMap<K, V>,
    |map, printer| map.iter().map(|(key, value)| print_entry(key, value, printer)),
    |parser| parse_entries(parser).map(Self::from_iter)
);
collection!(
    impl[K: Syntax + EntityRef, V: Syntax + Clone + Default + PartialEq] SecondaryMap<K, V>,
    |map, printer| {
        let set = map.iter().filter(|(_, value)| **value != V::default());
        set.map(|(key, value)| print_entry(&key, value, printer))
    },
    |parser| parse_entries(parser).map(Self::from_iter)
);
