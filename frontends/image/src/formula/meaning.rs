//! Finds what the names of a formula stand for, and which images it reads.

use olc_ir::graph::{Builder, Value};

use super::functions::{Apply, FUNCTIONS, operator};
use super::parser::{self, Id, Syntax};
use crate::document::{Quoted, spelling};
use crate::error::{Diagnostic, Result, Span, Spanned};
use crate::pixels::{Image, TYPES, type_name};
use crate::stage::{Item, Named, Stage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable {
    X,
    Y,
    Channel,
    Width,
    Height,
    Channels,
}

/// A name of the pipeline hides any but the first three.
const VARIABLES: [(&str, Variable); 6] = [
    ("x", Variable::X),
    ("y", Variable::Y),
    ("c", Variable::Channel),
    ("width", Variable::Width),
    ("height", Variable::Height),
    ("channels", Variable::Channels),
];
/// Stands for the image that the stage reads.
const INPUT: &str = "input";
const CHANNEL_WORDS: [&str; 4] = ["red", "green", "blue", "alpha"];

#[derive(Clone, Copy, Debug)]
pub enum Channel {
    /// That of the result.
    Own,
    Fixed(usize),
    Given(Id),
}

#[derive(Clone)]
pub enum Meaning {
    Number(f64),
    Variable(Variable),
    Apply {
        name: &'static str,
        apply: Apply,
        arguments: Vec<Id>,
    },
    /// Of one of the sources. With no `place`, it is the result's own pixel.
    Pixel {
        source: usize,
        channel: Channel,
        place: Option<[Id; 2]>,
    },
    /// With no `index`, it is the tensor's only element.
    Element {
        tensor: Value,
        index: Vec<Id>,
    },
}

pub struct Formula {
    pub(super) nodes: Vec<Spanned<Meaning>>,
    pub(super) result: Id,
}

/// An image that formulas read.
pub struct Source {
    pub name: String,
    /// Where it is first read.
    pub span: Span,
    /// Where it is made.
    pub origin: Span,
    pub image: Image,
    /// Whether it is read at the result's own pixel, or a fixed distance from that.
    pub is_aligned: bool,
    /// Whether it is read at the result's own channel.
    pub gives_channels: bool,
    /// Whether any pixel is read that may lie beyond an edge.
    pub uses_border: bool,
}

/// Reads the formulas of one stage.
pub struct Reader<'a> {
    stage: &'a Stage<'a>,
    /// What `input` stands for.
    input: Spanned<String>,
    pub sources: Vec<Source>,
    pub uses_channel: bool,
}

/// Whether a node is `variable`, give or take a number.
fn is_near(nodes: &[Spanned<Meaning>], id: Id, variable: Variable) -> bool {
    let is_variable = |id: Id| matches!(nodes[id].value, Meaning::Variable(own) if own == variable);
    let is_number = |id: Id| matches!(nodes[id].value, Meaning::Number(_));
    match &nodes[id].value {
        Meaning::Apply { name: "+", arguments, .. } if is_number(arguments[0]) => is_variable(arguments[1]),
        Meaning::Apply { name: "+" | "-", arguments, .. } => {
            is_variable(arguments[0]) && is_number(arguments[1])
        }
        _ => is_variable(id),
    }
}

impl<'a> Reader<'a> {
    pub fn new(stage: &'a Stage<'a>, input: Spanned<String>) -> Self {
        Self { stage, input, sources: Vec::new(), uses_channel: false }
    }

    pub fn read(&mut self, b: &mut Builder, text: &Quoted) -> Result<Formula> {
        let parsed = parser::parse(text, &|name| self.stage.names.is_declared(name))?;
        let mut nodes = Vec::new();
        for Spanned { value: syntax, span } in parsed.nodes {
            let meaning = self.meaning(b, &nodes, syntax, span).map_err(|error| error.at(span))?;
            nodes.push(Spanned { value: meaning, span });
        }
        Ok(Formula { nodes, result: parsed.result })
    }

    fn meaning(
        &mut self,
        b: &mut Builder,
        nodes: &[Spanned<Meaning>],
        syntax: Syntax,
        span: Span,
    ) -> Result<Meaning> {
        let builtin = match &syntax {
            Syntax::Number(number) => return Ok(Meaning::Number(*number)),
            Syntax::Operator(name, arguments) => {
                return Ok(Meaning::Apply { name, apply: operator(name), arguments: arguments.clone() });
            }
            Syntax::Name(name) => self.variable(name)?,
            Syntax::Call(name, arguments) => self.function(name, arguments)?,
            Syntax::Index(..) => None,
        };
        self.uses_channel |= matches!(builtin, Some(Meaning::Variable(Variable::Channel)));
        builtin.map_or_else(|| self.reading(b, nodes, syntax, span), Ok)
    }

    /// Refuses a name that means something else in a formula than in the pipeline.
    fn require_unambiguous(&self, name: &str, what: &str) -> Result<()> {
        match self.stage.names.find(name).filter(|named| named.name == name) {
            Some(named) => {
                Err(Diagnostic::invalid(format!("has \"{name}\" in its formula, where that is {what}"))
                    .note(named.span, "this has the same name")
                    .help("give that another name"))
            }
            None => Ok(()),
        }
    }

    fn variable(&self, name: &str) -> Result<Option<Meaning>> {
        if VARIABLES[..3].iter().any(|(own, _)| *own == name) {
            self.require_unambiguous(name, "a coordinate")?;
        }
        let variable = VARIABLES.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
        let constant = name.eq_ignore_ascii_case("pi").then_some(Meaning::Number(std::f64::consts::PI));
        let meaning = variable.map(|&(_, variable)| Meaning::Variable(variable)).or(constant);
        Ok(meaning.filter(|_| !self.stage.names.has_exactly(name)))
    }

    fn function(&self, name: &str, arguments: &[Id]) -> Result<Option<Meaning>> {
        let name_of_type = TYPES.find(name).map(type_name);
        let function = FUNCTIONS
            .iter()
            .find(|function| function.name.eq_ignore_ascii_case(name_of_type.unwrap_or(name)));
        let is_image = self.stage.names.has_exactly(name);
        match function {
            Some(function) if function.arity().contains(&arguments.len()) => {
                if arguments.len() > 1 {
                    self.require_unambiguous(name, "a function")?;
                }
                Ok(Some(Meaning::Apply {
                    name: function.name,
                    apply: function.apply,
                    arguments: arguments.into(),
                }))
            }
            Some(function) if !is_image => {
                let problem = format!("gives \"{name}\" the wrong number of arguments, {}", arguments.len());
                Err(Diagnostic::invalid(problem)
                    .help(format!("write {}({})", function.name, function.arguments)))
            }
            _ => Ok(None),
        }
    }

    fn find(&self, name: &str, span: Span) -> Result<Option<&'a Named>> {
        match self.stage.names.find(name) {
            Some(_) => self.stage.look_up(&Spanned { value: name.into(), span }).map(Some),
            None if name.eq_ignore_ascii_case(INPUT) => self.stage.look_up(&self.input).map(Some),
            None => Ok(None),
        }
    }

    /// What has a name, and the channel that follows that, as in `image.r`.
    fn find_with_channel<'n>(&self, name: &'n str, span: Span) -> Result<(&'a Named, Option<&'n str>)> {
        if let Some(named) = self.find(name, span)? {
            return Ok((named, None));
        }
        let is_channel =
            |word: &str| word.len() == 1 || CHANNEL_WORDS.iter().any(|own| spelling::same(own, word));
        let parts = name.rsplit_once('.').filter(|(_, channel)| is_channel(channel));
        if let Some((image, channel)) = parts
            && let Some(named) = self.find(image, span)?
        {
            return Ok((named, Some(channel)));
        }
        let builtins = FUNCTIONS.iter().map(|function| function.name).chain(VARIABLES.map(|(name, _)| name));
        let name = Spanned { value: parts.map_or(name, |(image, _)| image).into(), span };
        Err(self.stage.names.unknown(&name, builtins.chain([INPUT])))
    }

    /// A pixel of an image, or an element of a tensor.
    fn reading(
        &mut self,
        b: &mut Builder,
        nodes: &[Spanned<Meaning>],
        syntax: Syntax,
        span: Span,
    ) -> Result<Meaning> {
        let (Syntax::Name(name) | Syntax::Call(name, _) | Syntax::Index(name, _)) = &syntax else {
            unreachable!("only these have names")
        };
        let (named, letter) = self.find_with_channel(name, span)?;
        if let (Item::Tensor(tensor), None) = (&named.item, letter) {
            let tensor = tensor.numbers()?;
            match &syntax {
                Syntax::Name(_) if b.count(tensor) == 1 => {
                    return Ok(Meaning::Element { tensor, index: Vec::new() });
                }
                Syntax::Index(_, index) => {
                    let shape = b.describe(tensor);
                    ensure!(
                        index.len() == b.rank(tensor),
                        span,
                        "needs an index for each size of \"{name}\", which is {shape}"
                    );
                    return Ok(Meaning::Element { tensor, index: index.clone() });
                }
                _ => {}
            }
        }
        let source = self.source(b, named, span)?;
        let own = letter.map(|letter| channel_called(&self.sources[source], letter)).transpose()?;
        let (place, channel) = match (&syntax, own) {
            (Syntax::Name(_), _) => (None, own.unwrap_or(Channel::Own)),
            (Syntax::Index(_, index), None) if let [channel] = index[..] => (None, Channel::Given(channel)),
            (Syntax::Call(_, at), _) if let [x, y] = at[..] => (Some([x, y]), own.unwrap_or(Channel::Own)),
            (Syntax::Call(_, at), None) if let [x, y, channel] = at[..] => {
                (Some([x, y]), Channel::Given(channel))
            }
            _ => {
                let image = &named.name;
                return Err(Diagnostic::invalid(format!("reads \"{name}\" with the wrong coordinates"))
                    .help(format!("write {image}, {image}(x, y), {image}(x, y, c) or {image}[c]")));
            }
        };
        let source_read = &mut self.sources[source];
        source_read.is_aligned |=
            place.is_none_or(|[x, y]| is_near(nodes, x, Variable::X) && is_near(nodes, y, Variable::Y));
        source_read.gives_channels |= matches!(channel, Channel::Own);
        source_read.uses_border |= place.is_some();
        if let Channel::Given(id) = channel
            && let Meaning::Number(number) = nodes[id].value
        {
            let image = &self.sources[source].image;
            let spare = image.channels() - 1 - number.clamp(0.0, i32::MAX.into()) as i64;
            b.require([spare], |graph| {
                format!("reads channel {number} of \"{name}\", which is {}", image.describe(graph))
            })?;
        }
        Ok(Meaning::Pixel { source, channel, place })
    }

    /// The position of an image among the sources.
    pub fn source(&mut self, b: &mut Builder, named: &Named, span: Span) -> Result<usize> {
        if let Some(position) = self.sources.iter().position(|source| source.name == named.name) {
            return Ok(position);
        }
        self.sources.push(Source {
            name: named.name.clone(),
            span,
            origin: named.span,
            image: named.item.image(b)?,
            is_aligned: false,
            gives_channels: false,
            uses_border: false,
        });
        Ok(self.sources.len() - 1)
    }
}

fn channel_called(source: &Source, word: &str) -> Result<Channel> {
    let letters = source.image.format.colour.letters();
    let letter = spelling::folded(word).chars().next();
    letter.and_then(|letter| letters.find(letter)).map(Channel::Fixed).ok_or_else(|| {
        let Source { name, image, .. } = source;
        Diagnostic::invalid(format!(
            "reads the channel \"{word}\" of \"{name}\", which is {}",
            image.format.name()
        ))
        .help(format!("a channel may be given by its number, as in {name}[0]"))
    })
}
