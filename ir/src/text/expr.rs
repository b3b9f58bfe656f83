//! Expressions and conditions. A call is read as it is written and is not simplified, so it prints the same again.

use std::sync::Arc;

use super::lexer::digits_after;
use super::{Parser, Printer, Result, Syntax, join};
use crate::expr::Scalar;
use crate::{Atom, Axis, Expr, Func, Sym};

/// The most atoms that a product may have once it is multiplied out.
const MAX_PRODUCT_ATOMS: usize = 1 << 16;
/// The most operators in a row, each of which may nest the term one deeper.
const MAX_FACTORS: usize = 128;

/// A call with its arguments in canonical order.
fn call(func: Func, a: Expr, b: Expr) -> Expr {
    if let (Some(a), Some(b)) = (a.as_const(), b.as_const()) {
        return func.apply(a, b).into();
    }
    let commutes = !matches!(func, Func::Div | Func::Mod);
    Atom::Call(func, Arc::new(if commutes && b < a { (b, a) } else { (a, b) })).into()
}

impl Expr {
    /// The same expression over other scalars, with no call simplified.
    pub(crate) fn with_scalars(&self, new: &impl Fn(Scalar) -> Scalar) -> Expr {
        let renamed = self.map_factors(|atom| match atom {
            Atom::Scalar(scalar) => Some(Atom::Scalar(new(*scalar)).into()),
            Atom::Call(func, args) => Some(call(*func, args.0.with_scalars(new), args.1.with_scalars(new))),
            Atom::Sym(_) | Atom::Axis(_) => None,
        });
        renamed.unwrap_or_else(|| self.clone())
    }
}

impl Syntax for Expr {
    fn print(&self, printer: &Printer) -> String {
        self.visit(|atom| {
            if let Atom::Scalar(scalar) = atom {
                printer.mentioned_scalars.borrow_mut().insert(*scalar);
            }
        });
        self.named(&|sym| sym.print(printer))
    }

    fn print_field(&self, name: &str, printer: &Printer) -> Option<String> {
        (*self != 0).then(|| format!("{name} {}", self.print(printer)))
    }

    fn absent() -> Option<Self> {
        Some(Self::ZERO)
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        let mut terms = Vec::new();
        let mut constant = 0_i64;
        let mut sign = 1;
        loop {
            let term = parser.term()? * sign;
            terms.extend_from_slice(term.terms());
            constant = constant.wrapping_add(term.offset());
            if parser.eat("+") {
                sign = 1;
            } else if parser.eat("-") {
                sign = -1;
            } else {
                return Ok(Expr::from_terms(terms, constant));
            }
        }
    }
}

impl Syntax for Scalar {
    fn print(&self, printer: &Printer) -> String {
        printer.mentioned_scalars.borrow_mut().insert(*self);
        self.to_string()
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        let start = parser.position();
        let name = parser.scalar_name()?;
        parser
            .scalars
            .get(name)
            .copied()
            .ok_or_else(|| parser.error_at(start, format!("{name} is not defined")))
    }
}

impl Printer {
    /// That `expr` is at least zero.
    pub fn condition(&self, expr: &Expr) -> String {
        format!("{} >= 0", self.show(expr))
    }

    /// That a run fails unless all are at least zero.
    pub fn assertion(&self, holds: &[Expr], failure: &impl Syntax) -> String {
        format!("assert {} else {}", join(holds.iter().map(|expr| self.condition(expr))), self.show(failure))
    }

    /// An `if` for each, after a space.
    pub fn guards(&self, guards: &[Expr]) -> String {
        guards.iter().map(|guard| format!(" if {}", self.condition(guard))).collect()
    }
}

impl<'a> Parser<'a> {
    pub fn scalar_name(&mut self) -> Result<&'a str> {
        self.word("a scalar, such as `s0`", |word| digits_after("s", word).map(|_| word))
    }

    fn term(&mut self) -> Result<Expr> {
        let mut term = self.factor()?;
        for _ in 0..MAX_FACTORS {
            let start = self.position();
            let Some(operator) = ["*", "/", "%"].into_iter().find(|operator| self.eat(operator)) else {
                return Ok(term);
            };
            let factor = self.factor()?;
            if (term.size() + 1).saturating_mul(factor.size() + 1) > MAX_PRODUCT_ATOMS
                && factor.as_const().is_none()
                && operator == "*"
            {
                return Err(self.error_at(start, "this product is too long to multiply out"));
            }
            term = match operator {
                "*" => term * factor,
                _ if factor.as_const().is_some_and(|divisor| divisor <= 0) => {
                    return Err(self.error_at(start, "a constant divisor must be positive"));
                }
                "/" => call(Func::Div, term, factor),
                _ => call(Func::Mod, term, factor),
            };
        }
        Err(self.error("this term has too many factors"))
    }

    fn factor(&mut self) -> Result<Expr> {
        if self.eat("-") {
            return Ok(-self.nested(Self::factor)?);
        }
        for (name, func) in [("min", Func::Min), ("max", Func::Max), ("broadcast", Func::Broadcast)] {
            if self.eat(name) {
                return self.enclosed("()", |this| Ok(call(func, this.read()?, this.read_after(",")?)));
            }
        }
        let word = self.peek_word();
        if self.sees("(") {
            self.enclosed("()", Self::read)
        } else if word.starts_with(|c: char| c.is_ascii_digit()) {
            // The magnitude of the least `i64` wraps to that number, and so does its negation.
            let fits = |word: &str| word.parse::<u64>().ok().filter(|&number| number <= 1 << 63);
            Ok((self.word("an integer of 64 bits", fits)? as i64).into())
        } else if self.sees_numbered("i") {
            Ok(self.read::<Axis>()?.into())
        } else if self.sees_numbered("s") {
            Ok(Atom::Scalar(self.read()?).into())
        } else if word.is_empty() && !self.sees("\"") && !self.sees("?") {
            Err(self.expected("an expression"))
        } else {
            Ok(self.read::<Sym>()?.into())
        }
    }

    /// An expression of symbols alone.
    pub fn size(&mut self) -> Result<Expr> {
        self.invariant(Self::read)
    }

    fn invariant(&mut self, read: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let start = self.position();
        let size = read(self)?;
        if size.varies() {
            Err(self.error_at(start, "a size cannot use an axis or a scalar"))
        } else {
            Ok(size)
        }
    }

    /// A comparison, as an expression that is at least zero where it holds.
    pub fn condition(&mut self) -> Result<Expr> {
        let left: Expr = self.read()?;
        if let Some(right) = self.read_if::<Expr>(">=")? {
            Ok(left - right)
        } else if let Some(right) = self.read_if::<Expr>("<=")? {
            Ok(right - left)
        } else if let Some(right) = self.read_if::<Expr>(">")? {
            Ok(left - right - 1)
        } else if let Some(right) = self.read_if::<Expr>("<")? {
            Ok(right - left - 1)
        } else {
            Err(self.expected("a comparison, such as `>= 0`"))
        }
    }

    /// A condition on symbols alone.
    pub fn size_condition(&mut self) -> Result<Expr> {
        self.invariant(Self::condition)
    }

    /// The conditions of an assertion, up to its `else`.
    pub fn asserted(&mut self) -> Result<Vec<Expr>> {
        if self.sees("else") { Ok(Vec::new()) } else { self.separated(Self::size_condition) }
    }

    /// Any number of conditions, each after an `if`.
    pub fn guards(&mut self) -> Result<Vec<Expr>> {
        let mut guards = Vec::new();
        while self.eat("if") {
            guards.push(self.condition()?);
        }
        Ok(guards)
    }
}
