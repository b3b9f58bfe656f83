//! Parses a formula into a list of nodes, each of which comes after its operands.

use std::collections::HashMap;

use super::lexer::{Lexer, Token};
use crate::document::Quoted;
use crate::error::{Diagnostic, Result, Span, Spanned};
use crate::limits;
use crate::pixels::TYPES;

/// The operators between two operands, from the loosest to the tightest.
const LEVELS: [&[&str]; 8] = [
    &["||"],
    &["&&"],
    &["<", "<=", ">", ">=", "==", "!="],
    &["|"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "//", "%"],
];
const COMPARISON: usize = 2;

/// The position of a node.
pub type Id = usize;

#[derive(Clone, Debug)]
pub enum Syntax {
    Number(f64),
    Operator(&'static str, Vec<Id>),
    Name(String),
    /// `name(a, b)`.
    Call(String, Vec<Id>),
    /// `name[a, b]`.
    Index(String, Vec<Id>),
}

pub struct Parsed {
    pub nodes: Vec<Spanned<Syntax>>,
    pub result: Id,
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Spanned<Token<'a>>,
    following: Spanned<Token<'a>>,
    nodes: Vec<Spanned<Syntax>>,
    /// The values that the formula has named.
    locals: HashMap<&'a str, Id>,
    depth: usize,
}

/// A formula is any number of `name = value`, and then its result.
pub fn parse(formula: &Quoted, is_name: &dyn Fn(&str) -> bool) -> Result<Parsed> {
    let mut lexer = Lexer::new(formula, is_name);
    let token = lexer.next()?;
    let following = lexer.next()?;
    let mut parser = Parser { lexer, token, following, nodes: Vec::new(), locals: HashMap::new(), depth: 0 };
    while let (Token::Name(name), Token::Sign("=")) = (parser.token.value, parser.following.value) {
        parser.advance()?;
        parser.advance()?;
        let value = parser.choice()?;
        parser.locals.insert(name, value);
        parser.accept(";")?;
    }
    let result = parser.choice()?;
    parser.accept(";")?;
    match parser.token.value {
        Token::End => Ok(Parsed { nodes: parser.nodes, result }),
        _ => Err(parser.expected("an operator")),
    }
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Result<Spanned<Token<'a>>> {
        let next = std::mem::replace(&mut self.following, self.lexer.next()?);
        Ok(std::mem::replace(&mut self.token, next))
    }

    fn accept(&mut self, sign: &'static str) -> Result<bool> {
        let is_next = self.token.value == Token::Sign(sign);
        if is_next {
            self.advance()?;
        }
        Ok(is_next)
    }

    fn expect(&mut self, sign: &'static str) -> Result<()> {
        if self.accept(sign)? { Ok(()) } else { Err(self.expected(&format!("\"{sign}\""))) }
    }

    fn expected(&self, what: &str) -> Diagnostic {
        let found = match self.token.value {
            Token::Number(number) => number.to_string(),
            Token::Name(text) | Token::Sign(text) => format!("\"{text}\""),
            Token::End => "the end".into(),
        };
        let error =
            Diagnostic::invalid(format!("needs {what} in its formula, not {found}")).at(self.token.span);
        match self.token.value {
            Token::Sign("=") => error.help("write == to compare"),
            Token::Name("if") => error.help("write select(condition, a, b)"),
            Token::End if !self.locals.is_empty() => {
                error.help("a formula ends with its result, after all that it names; if that starts with a sign, put ; before it")
            }
            _ => error,
        }
    }

    fn add(&mut self, syntax: Syntax, span: Span) -> Result<Id> {
        if self.nodes.len() == limits::FORMULA_NODES {
            let problem =
                format!("has a formula of more than {} numbers, names and operations", limits::FORMULA_NODES);
            return Err(Diagnostic::unsupported(problem).at(span).help("split it into several stages"));
        }
        self.nodes.push(Spanned { value: syntax, span });
        Ok(self.nodes.len() - 1)
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Result<Id>) -> Result<Id> {
        if self.depth == limits::FORMULA_DEPTH {
            let problem = format!("has a formula that is nested more than {} deep", limits::FORMULA_DEPTH);
            return Err(Diagnostic::unsupported(problem)
                .at(self.token.span)
                .help("name its parts, as in `a = ...; a * a`"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// `condition ? a : b`, or anything tighter.
    fn choice(&mut self) -> Result<Id> {
        let condition = self.operators(0)?;
        let span = self.token.span;
        if !self.accept("?")? {
            return Ok(condition);
        }
        let then = self.nested(Self::choice)?;
        self.expect(":")?;
        let otherwise = self.nested(Self::choice)?;
        self.add(Syntax::Operator("?", vec![condition, then, otherwise]), span)
    }

    /// Operands, with operators of `least` and tighter levels between them.
    fn operators(&mut self, least: usize) -> Result<Id> {
        let mut left = self.signed()?;
        let mut has_compared = false;
        while let Token::Sign(sign) = self.token.value
            && let Some(level) =
                LEVELS.iter().position(|signs| signs.contains(&sign)).filter(|&level| level >= least)
        {
            let span = self.advance()?.span;
            if level == COMPARISON && has_compared {
                return Err(Diagnostic::invalid("has a chain of comparisons in its formula")
                    .at(span)
                    .help("write a < b and b < c"));
            }
            has_compared = level == COMPARISON;
            let right = self.operators(level + 1)?;
            left = self.add(Syntax::Operator(sign, vec![left, right]), span)?;
        }
        Ok(left)
    }

    /// An operand with any signs in front, and any power behind.
    fn signed(&mut self) -> Result<Id> {
        if let Token::Sign(sign @ ("-" | "+" | "!" | "not")) = self.token.value {
            let span = self.advance()?.span;
            let operand =
                self.nested(
                    |parser| if sign == "not" { parser.operators(COMPARISON) } else { parser.signed() },
                )?;
            return match sign {
                "+" => Ok(operand),
                "-" => self.add(Syntax::Operator("negative", vec![operand]), span),
                _ => self.add(Syntax::Operator("!", vec![operand]), span),
            };
        }
        let base = self.operand()?;
        let span = self.token.span;
        if !self.accept("**")? {
            return Ok(base);
        }
        let exponent = self.nested(Self::signed)?;
        self.add(Syntax::Operator("**", vec![base, exponent]), span)
    }

    fn operand(&mut self) -> Result<Id> {
        let span = self.token.span;
        match self.token.value {
            Token::Number(number) => self.advance().and_then(|_| self.add(Syntax::Number(number), span)),
            Token::Name(name) => {
                // A bracket on the next line starts something else.
                let ends_line = self.lexer.has_new_line;
                self.advance()?;
                if ends_line { self.plain(name, span) } else { self.named(name, span) }
            }
            Token::Sign("(") => {
                self.advance()?;
                let inner = self.nested(Self::choice)?;
                self.expect(")").map(|()| inner)
            }
            _ => Err(self.expected("a value")),
        }
    }

    /// A name with no arguments and no index.
    fn plain(&mut self, name: &str, span: Span) -> Result<Id> {
        self.locals.get(name).copied().map_or_else(|| self.add(Syntax::Name(name.into()), span), Ok)
    }

    fn named(&mut self, name: &str, span: Span) -> Result<Id> {
        let syntax = match self.locals.get(name).copied() {
            Some(local) if self.token.value != Token::Sign("(") => return Ok(local),
            Some(_) => {
                let problem = format!("calls \"{name}\", which its formula has named for one pixel");
                return Err(Diagnostic::invalid(problem)
                    .at(span)
                    .help("to read its neighbours, make it a stage"));
            }
            None if self.accept("(")? => {
                let arguments = self.arguments(")")?;
                if name.eq_ignore_ascii_case("cast") {
                    self.cast(&arguments, span)?
                } else {
                    Syntax::Call(name.into(), arguments)
                }
            }
            None if self.accept("[")? => Syntax::Index(name.into(), self.arguments("]")?),
            None => Syntax::Name(name.into()),
        };
        self.add(syntax, span)
    }

    fn arguments(&mut self, end: &'static str) -> Result<Vec<Id>> {
        let mut arguments = vec![self.nested(Self::choice)?];
        while self.accept(",")? {
            ensure!(
                arguments.len() < limits::FORMULA_NODES,
                self.token.span,
                "has too many arguments in its formula"
            );
            arguments.push(self.nested(Self::choice)?);
        }
        self.expect(end).map(|()| arguments)
    }

    /// `cast(type, value)` or `cast(value, type)` is `type(value)`.
    fn cast(&mut self, arguments: &[Id], span: Span) -> Result<Syntax> {
        let type_at =
            |id: Id| if let Syntax::Name(name) = &self.nodes[id].value { TYPES.find(name) } else { None };
        let found = match *arguments {
            [a, b] => {
                [[a, b], [b, a]].into_iter().find_map(|[name, value]| Some((type_at(name)?, name, value)))
            }
            _ => None,
        };
        let Some((dtype, name, value)) = found else {
            return Err(Diagnostic::invalid("needs a type and a value for \"cast\"")
                .at(span)
                .help("write cast(uint8, a)"));
        };
        self.nodes[name].value = Syntax::Number(0.0);
        Ok(Syntax::Call(TYPES.name(dtype).into(), vec![value]))
    }
}
