//! Claims that two terms are equal at every point: the same operations, on the same elements, under the same guards.

use olc_ir::plan::{Buffer, Op};
use olc_ir::scalar::{Binary, Scalar};
use olc_ir::{Atom, DType, Expr, Number};
use rustc_hash::FxHashSet;

use super::terms::{Stored, Terms};
use crate::verify::Property::Coverage;
use crate::verify::plan::claims::{Judge, Remainders, Verdict, ensure, reject};
use crate::verify::plan::views;
use crate::verify::prover::exact;

pub struct Comparison<'t> {
    terms: &'t mut Terms,
    /// The pairs that have been found equal.
    matched: FxHashSet<[Scalar; 2]>,
}

impl<'t> Comparison<'t> {
    pub fn new(terms: &'t mut Terms) -> Self {
        Self { terms, matched: FxHashSet::default() }
    }

    pub fn stores(&mut self, judge: &mut Judge, found: &[Stored], wanted: &[Stored]) -> Verdict {
        if judge.points.is_empty() {
            return Ok(());
        }
        ensure!(
            found.len() == wanted.len(),
            Coverage,
            "it has {} stores and not {}",
            found.len(),
            wanted.len()
        );
        for (found, wanted) in found.iter().zip(wanted) {
            ensure!(
                found.target == wanted.target,
                Coverage,
                "it stores to {} and not {}",
                found.target,
                wanted.target
            );
            self.guards(judge, &found.guards, &wanted.guards)?;
            self.exprs(judge, "the address of a store", &found.address, &wanted.address)?;
            self.terms(judge, found.value, wanted.value)?;
            judge.proved(Coverage);
        }
        Ok(())
    }

    pub fn terms(&mut self, judge: &mut Judge, found: Scalar, wanted: Scalar) -> Verdict {
        if found == wanted || self.matched.contains(&[found, wanted]) {
            return Ok(());
        }
        ensure!(self.terms.dtype(found) == self.terms.dtype(wanted), Coverage, "a scalar has another type");
        match (self.terms.op(found), self.terms.op(wanted)) {
            (Op::Read(buffer, address), Op::Read(source, position)) => {
                ensure!(
                    hold_same_bytes(judge, buffer, source),
                    Coverage,
                    "it reads {buffer} and not {source}"
                );
                let address = self.with_data_of(judge, &address, std::slice::from_ref(&position))?;
                judge.scoped(|judge| {
                    judge.assume_read(source);
                    judge.equal(Coverage, "the address of a read", &address, &position)
                })?;
            }
            (Op::Index(_) | Op::Const(_), Op::Index(_)) | (Op::Index(_), Op::Const(_)) => {
                self.exprs(judge, "an index", &self.terms.as_expr(found), &self.terms.as_expr(wanted))?
            }
            // Guards may be known to hold on one side alone, where they then pick between two constants.
            (Op::Select(cond, then, _), _)
                if self.is_plain_condition(cond)
                    && judge.attempt(|judge| self.terms(judge, then, wanted)) =>
            {
                self.guards(judge, self.terms.op(cond).exprs(), &[])?
            }
            (own, other) if have_same_operator(&own, &other) => self.operands(judge, own, other)?,
            (_, Op::When { guards, then, otherwise }) => {
                if judge.attempt(|judge| self.terms(judge, found, otherwise)) {
                    judge.scoped(|judge| {
                        guards.into_iter().for_each(|guard| judge.points.assume(guard));
                        judge.nonnegative(Coverage, "a guard that is taken never to hold", &Expr::from(-1))
                    })?;
                } else {
                    self.guards(judge, &[], &guards)?;
                    self.terms(judge, found, then)?;
                }
            }
            (_, Op::Checked { index, limit, .. }) => {
                judge.within("an index that is not checked", &self.terms.as_expr(index), &limit)?;
                self.terms(judge, found, index)?;
            }
            (Op::Cast(word), Op::Read(bytes, position)) => {
                self.byte_of_word(judge, word, bytes, &position)?
            }
            (own, other) => reject!(Coverage, "it has {own:?} where the unscheduled form has {other:?}"),
        }
        self.matched.insert([found, wanted]);
        Ok(())
    }

    /// Whether `term` is true where some guards hold.
    fn is_plain_condition(&self, term: Scalar) -> bool {
        matches!(self.terms.op(term), Op::When { then, .. } if self.terms.op(then) == Op::Const(Number(1)))
    }

    fn operands(&mut self, judge: &mut Judge, mut found: Op, mut wanted: Op) -> Verdict {
        match (&found, &wanted) {
            (Op::Checked { limit, .. }, Op::Checked { limit: other, .. }) => {
                self.exprs(judge, "the limit of an index", limit, other)?
            }
            _ => self.guards(judge, found.exprs(), wanted.exprs())?,
        }
        let pairs = found.arguments_mut().into_iter().zip(wanted.arguments_mut());
        pairs.into_iter().try_for_each(|(found, wanted)| self.terms(judge, *found, *wanted))
    }

    /// A byte of a constant may be shifted out of a read of its words, of which the first byte is lowest.
    fn byte_of_word(&mut self, judge: &mut Judge, found: Scalar, bytes: Buffer, position: &Expr) -> Verdict {
        let read = if let Op::Binary(Binary::Shr, word, _) = self.terms.op(found) { word } else { found };
        let words = match self.terms.op(read) {
            Op::Read(words, _)
                if judge.plan.buffers[bytes].dtype == DType::U8 && hold_same_bytes(judge, words, bytes) =>
            {
                words
            }
            _ => reject!(Coverage, "it converts a scalar where the unscheduled form reads {bytes}"),
        };
        let word = self.terms.push(Op::Read(words, exact::div(position, 4)), DType::U32);
        let bits = judge.simplify(&(exact::modulo(position, 4) * 8), Remainders::Keep);
        let bits = self.terms.push(Op::Index(bits), DType::I64);
        let bits = self.terms.push(Op::Cast(bits), DType::U32);
        let wanted = self.terms.writer().binary(Binary::Shr, word, bits);
        self.terms(judge, found, wanted)
    }

    fn exprs(&mut self, judge: &mut Judge, what: &'static str, found: &Expr, wanted: &Expr) -> Verdict {
        let found = self.with_data_of(judge, found, std::slice::from_ref(wanted))?;
        judge.equal(Coverage, what, &found, wanted)
    }

    /// Claims that each list of guards holds wherever the other does.
    fn guards(&mut self, judge: &mut Judge, found: &[Expr], wanted: &[Expr]) -> Verdict {
        let found: Vec<Expr> =
            found.iter().map(|guard| self.with_data_of(judge, guard, wanted)).collect::<Verdict<_>>()?;
        for (given, implied) in [(&found[..], wanted), (wanted, &found[..])] {
            for guard in implied.iter().filter(|guard| !given.contains(guard)) {
                let is_equal =
                    |judge: &mut Judge, other| judge.attempt(|judge| judge.equal(Coverage, "", guard, other));
                if !judge.holds(guard) && !given.iter().any(|other| is_equal(judge, other)) {
                    judge.scoped(|judge| {
                        given.iter().for_each(|other| judge.points.assume(other.clone()));
                        judge.nonnegative(Coverage, "a guard that only one form tests", guard)
                    })?;
                }
            }
        }
        Ok(())
    }

    /// `found`, with the terms of `wanted` in place of its own that equal them.
    fn with_data_of(&mut self, judge: &mut Judge, found: &Expr, wanted: &[Expr]) -> Verdict<Expr> {
        let own = data_in(std::slice::from_ref(found));
        if own.is_empty() {
            return Ok(found.clone());
        }
        let others = data_in(wanted);
        let mut found = found.clone();
        for term in own.into_iter().filter(|term| !others.contains(term)) {
            let equal = match others[..] {
                [only] => self.terms(judge, term, only).map(|()| Some(only))?,
                _ => others
                    .iter()
                    .copied()
                    .find(|&other| judge.attempt(|judge| self.terms(judge, term, other))),
            };
            let new = equal.map(|other| Expr::from(Atom::Scalar(other)));
            found =
                exact::substitute(&found, &mut |atom| new.clone().filter(|_| *atom == Atom::Scalar(term)));
        }
        Ok(found)
    }
}

/// The terms that `exprs` use.
fn data_in(exprs: &[Expr]) -> Vec<Scalar> {
    let mut terms = Vec::new();
    for expr in exprs {
        expr.visit(|atom| match atom {
            Atom::Scalar(term) if !terms.contains(term) => terms.push(*term),
            _ => {}
        });
    }
    terms
}

/// Whether two operations differ only in their operands and their expressions.
fn have_same_operator(a: &Op, b: &Op) -> bool {
    match (a, b) {
        (Op::Const(_) | Op::State(_), _) => a == b,
        (Op::Unary(a, _), Op::Unary(b, _)) => a == b,
        (Op::Binary(a, ..), Op::Binary(b, ..)) => a == b,
        (Op::Checked { failure: a, .. }, Op::Checked { failure: b, .. }) => a == b,
        (Op::Fold(a), Op::Fold(b)) => a.kind == b.kind && a.axes == b.axes && a.terms.len() == b.terms.len(),
        _ => std::mem::discriminant(a) == std::mem::discriminant(b),
    }
}

fn hold_same_bytes(judge: &mut Judge, a: Buffer, b: Buffer) -> bool {
    judge.has_compared_constants |= a != b;
    let constant = |buffer: Buffer| judge.plan.buffers[buffer].constant();
    a == b || constant(a).zip(constant(b)).is_some_and(|(a, b)| views::are_same(a, b))
}
