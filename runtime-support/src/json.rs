//! Reads the JSON of `NAME_describe`, so that a program that links a model needs no other crate.

use std::fmt;
use std::ops::Index;

/// Nothing that a session reads of a description is a boolean, a fraction or negative, so those are `Other`.
#[derive(Debug, PartialEq)]
pub(crate) enum Value {
    Number(usize),
    Text(String),
    List(Vec<Value>),
    Object(Vec<(String, Value)>),
    Other,
}

impl Value {
    pub fn parse(json: &[u8]) -> Option<Self> {
        let mut reader = Reader(str::from_utf8(json).ok()?);
        reader.value().filter(|_| reader.0.trim_start().is_empty())
    }

    /// It is empty for anything but a list.
    pub fn list(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn number(&self) -> Option<usize> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// What is absent is `Other`.
impl Index<&str> for Value {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        let Self::Object(members) = self else { return &Self::Other };
        members.iter().find(|member| member.0 == key).map_or(&Self::Other, |member| &member.1)
    }
}

impl Index<usize> for Value {
    type Output = Self;

    fn index(&self, position: usize) -> &Self {
        self.list().get(position).unwrap_or(&Self::Other)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => write!(f, "{text:?}"),
            other => write!(f, "{other:?}"),
        }
    }
}

/// The text that is still to be read.
struct Reader<'a>(&'a str);

impl Reader<'_> {
    fn value(&mut self) -> Option<Value> {
        if self.eat('"') {
            self.rest_of_text().map(Value::Text)
        } else if self.eat('[') {
            self.items(']', Self::value).map(Value::List)
        } else if self.eat('{') {
            self.items('}', Self::member).map(Value::Object)
        } else {
            let end = self.0.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c));
            let word;
            (word, self.0) = self.0.split_at(end.unwrap_or(self.0.len()));
            (!word.is_empty()).then(|| word.parse().map_or(Value::Other, Value::Number))
        }
    }

    /// Skips white space, and then `mark` if it is next.
    fn eat(&mut self, mark: char) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    fn items<T>(&mut self, close: char, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(',') {
                return None;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    fn member(&mut self) -> Option<(String, Value)> {
        let Value::Text(key) = self.value()? else { return None };
        self.eat(':').then(|| Some((key, self.value()?)))?
    }

    /// It gathers UTF-16, in which escapes are written.
    fn rest_of_text(&mut self) -> Option<String> {
        let mut units = Vec::new();
        let mut chars = self.0.chars();
        loop {
            match chars.next()? {
                '"' => break,
                '\\' => units.push(match chars.next()? {
                    'u' => u16::from_str_radix(&chars.by_ref().take(4).collect::<String>(), 16).ok()?,
                    escape => b"\"\\/\x08\x0c\n\r\t"["\"\\/bfnrt".find(escape)?].into(),
                }),
                plain => units.extend_from_slice(plain.encode_utf16(&mut [0; 2])),
            }
        }
        self.0 = chars.as_str();
        String::from_utf16(&units).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_is_read() {
        let json = r#" {"a": [7, -1, 2.5e3, null, {}, []], "b\n": "\"é\\\u0001\ud83d\ude00\/ "} "#;
        let value = Value::parse(json.as_bytes()).unwrap();
        assert_eq!((value["a"].list().len(), value["a"][0].number()), (6, Some(7)));
        assert_eq!([&value["a"][1], &value["a"][9], &value["c"]["d"]], [&Value::Other; 3]);
        assert_eq!(value["b\n"].text(), Some("\"é\\\u{1}😀/ "));
    }

    #[test]
    fn broken_text_is_refused() {
        for json in ["", "[1", "[1 2]", "[1,]", "{1: 2}", "{\"a\" 2}", "\"a", "\"\\x\"", "\"\\ud83d\"", "1 2"]
        {
            assert_eq!(Value::parse(json.as_bytes()), None, "{json}");
        }
    }
}
