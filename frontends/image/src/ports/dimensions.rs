//! The sizes of the inputs, as the file declares them and as the options pin them.

use std::collections::HashMap;
use std::num::NonZeroU16;

use olc_ir::graph::Builder;
use olc_ir::{Expr, SizeRange, Sym};
use olc_onnx::ImportOptions;
use serde_json::{Value as Json, json};

use crate::document::{Kind, Misfit, Node, Whole, spelling};
use crate::error::{Diagnostic, Result};

/// The words for a size that is open, and has no name of its own.
const OPEN: [&str; 5] = ["open", "any", "auto", "dynamic", "?"];

/// A size as a file declares it. One that is fixed has equal ends.
#[derive(Clone, Debug)]
pub struct Declared {
    pub name: Option<String>,
    pub least: i64,
    pub most: Option<i64>,
}

impl Declared {
    pub fn fixed(size: i64) -> Self {
        Self { name: None, least: size, most: Some(size) }
    }

    pub fn as_fixed(&self) -> Option<i64> {
        self.most.filter(|&most| most == self.least)
    }
}

/// A size up to this limit: a number, `"open"`, a range, a name, or a name and a range.
#[derive(Clone, Copy)]
pub struct Dimension(pub i64);

impl Dimension {
    fn parse(self, text: &str) -> Option<Declared> {
        let (name, range) = match text.split_once(':') {
            Some((name, range)) => (Some(name.trim()), range),
            None if text.contains("..") => (None, text),
            None => (Some(text.trim()), ".."),
        };
        let (least, most) = range.split_once("..")?;
        let end = |end: &str| match end.trim() {
            "" => Some(None),
            end => end.parse().ok().filter(|end| (1..=self.0).contains(end)).map(Some),
        };
        let least = end(least)?.unwrap_or(1);
        let most = end(most.trim_start_matches('='))?;
        let name = name.filter(|name| !OPEN.iter().any(|open| spelling::same(open, name)));
        let is_valid = name.is_none_or(|name| name.starts_with(char::is_alphabetic))
            && most.is_none_or(|most| least <= most);
        is_valid.then(|| Declared { name: name.map(String::from), least, most })
    }
}

impl Kind for Dimension {
    type Value = Declared;

    fn read(&self, node: &Node) -> std::result::Result<Declared, Misfit> {
        match node.text().filter(|_| node.number().is_none()) {
            Some(quoted) => self.parse(&quoted.text).ok_or_else(|| Misfit::of(node)),
            None => Whole { least: 1, most: self.0 }.read(node).map(Declared::fixed),
        }
    }

    fn words(&self) -> String {
        format!("a size from 1 to {}, \"open\", a range such as \"1..1920\" or a name", self.0)
    }

    fn schema(&self) -> Json {
        json!({"anyOf": [Whole { least: 1, most: self.0 }.schema(), {"type": "string"}]})
    }
}

/// One size of one input.
pub struct Request<'a> {
    pub input: &'a str,
    /// Its key.
    pub role: &'static str,
    pub declared: &'a Declared,
    pub limit: i64,
    /// What it is in a frame of 1080p.
    pub guess: i64,
    /// From the shape that the options give its input.
    pub given: Option<i64>,
}

pub struct Dimensions<'a> {
    options: &'a ImportOptions,
    /// Whether a size with no name is called by its input too, as in `left.width`.
    qualifies: bool,
    /// The sizes that have names in the file.
    named: HashMap<String, Expr>,
    /// Those of them that the shapes of the options pin.
    implied: HashMap<String, i64>,
    /// All that the options may name.
    offered: Vec<String>,
}

impl<'a> Dimensions<'a> {
    pub fn new(options: &'a ImportOptions, inputs: usize) -> Self {
        Self {
            options,
            qualifies: inputs > 1,
            named: HashMap::new(),
            implied: HashMap::new(),
            offered: Vec::new(),
        }
    }

    /// Pins a named size in all inputs, since the shape of one has it.
    pub fn imply(&mut self, request: &Request) {
        if let Some((name, size)) = request.declared.name.clone().zip(request.given) {
            self.implied.entry(name).or_insert(size);
        }
    }

    /// What the options may call a size. The first is its symbol's name.
    fn names(&self, request: &Request) -> Vec<String> {
        let qualified = format!("{}.{}", request.input, request.role);
        match &request.declared.name {
            Some(name) => vec![name.clone()],
            None if self.qualifies => vec![qualified, request.role.into()],
            None => vec![request.role.into(), qualified],
        }
    }

    /// The sizes that both the file and the options allow.
    fn range(&mut self, request: &Request) -> Result<SizeRange> {
        let Request { role, declared, limit, given, .. } = *request;
        let mut least = declared.least;
        let mut most = declared.most;
        let names = if declared.as_fixed().is_some() { Vec::new() } else { self.names(request) };
        let name = names
            .iter()
            .find(|name| self.options.dims.contains_key(*name) || self.options.ranges.contains_key(*name));
        let pinned = name
            .and_then(|name| self.options.dims.get(name))
            .map(|&size| size.try_into().unwrap_or(i64::MAX));
        let implied = declared.name.as_ref().and_then(|name| self.implied.get(name)).copied();
        let ranged =
            name.map(|name| self.options.range(name)).transpose()?.filter(|range| *range != SizeRange::ANY);
        let ends = ranged.map(|range| (range.least(), range.most()));
        for (low, high) in ends
            .into_iter()
            .chain([pinned, given, implied].into_iter().flatten().map(|size| (size, Some(size))))
        {
            let allowed = SizeRange::around(least, most.unwrap_or(limit));
            if low > most.unwrap_or(limit) || high.is_some_and(|high| high < least) {
                let words = |range: SizeRange| {
                    if range.most() == Some(range.least()) {
                        range.least().to_string()
                    } else {
                        range.in_words()
                    }
                };
                let asked = if high == Some(low) {
                    low.to_string()
                } else {
                    words(SizeRange::around(low, high.unwrap_or(i64::MAX)))
                };
                return Err(Diagnostic::usage(format!(
                    "needs its {role} to be {}, and cannot be given {asked}",
                    words(allowed)
                )));
            }
            least = least.max(low);
            most = [most, high.map(|high| high.min(limit))].into_iter().flatten().min();
        }
        self.offered.extend(names);
        Ok(SizeRange::around(least, most.unwrap_or(i64::MAX)))
    }

    /// The size, as a number or a symbol.
    pub fn size(&mut self, b: &mut Builder, request: &Request) -> Result<Expr> {
        let range = self.range(request)?;
        let earlier = request.declared.name.as_ref().and_then(|name| self.named.get(name));
        let size = match earlier.and_then(Expr::as_sym).filter(|sym| sym.range == range) {
            _ if range.most() == Some(range.least()) => range.least().into(),
            Some(shared) => shared.into(),
            None => symbol(b, self.names(request).swap_remove(0), range, request.guess),
        };
        self.settle(b, request, &size).map(|()| size)
    }

    /// The height of a subsampled image, and the rows of its tensor, which are half as many again.
    pub fn height_and_rows(&mut self, b: &mut Builder, request: &Request) -> Result<[Expr; 2]> {
        let range = self.range(request)?;
        let least = (range.least() + 1) / 2;
        let most = range.most().map(|most| most / 2);
        let rows = match SizeRange::new(3 * least, most.map(|most| 3 * most)) {
            None => return Err(Diagnostic::usage(format!("needs an even height, not {}", range.least()))),
            Some(_) if most == Some(least) => Expr::from(3 * least),
            Some(rows) => symbol(b, format!("{}.rows", request.input), rows, request.guess * 3 / 2),
        };
        b.require([-rows.modulo(3)], |_| {
            "needs a multiple of 3 rows, which is its height times 3 / 2".into()
        })?;
        let height = rows.div_floor(3) * 2;
        self.settle(b, request, &height).map(|()| [height, rows])
    }

    /// Keeps a size within its limit, and equal to any other of its name.
    fn settle(&mut self, b: &mut Builder, request: &Request, size: &Expr) -> Result<()> {
        let Request { role, limit, .. } = request;
        b.require([-size + *limit], |_| format!("has a {role} above the limit of {limit}"))?;
        if let Some(name) = &request.declared.name {
            let earlier = self.named.entry(name.clone()).or_insert_with(|| size.clone());
            b.require_equal(earlier, size, |_| {
                format!("needs its {role} to equal the other sizes that are called \"{name}\"")
            })?;
        }
        Ok(())
    }

    /// Refuses an option for a size that no input has.
    pub fn check_options(&self) -> Result<()> {
        match self
            .options
            .dims
            .keys()
            .chain(self.options.ranges.keys())
            .find(|name| !self.offered.contains(name))
        {
            Some(name) => Err(Diagnostic::usage(format!("has no open dimension \"{name}\""))
                .help(spelling::advice(name, "open dimensions", self.offered.iter().map(String::as_str)))),
            None => Ok(()),
        }
    }
}

fn symbol(b: &mut Builder, name: String, range: SizeRange, guess: i64) -> Expr {
    let guess = NonZeroU16::new(range.nearest(guess).try_into().unwrap_or(u16::MAX));
    Sym { guess, ..b.graph.add_size(name, range) }.into()
}
