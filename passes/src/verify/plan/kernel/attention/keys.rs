//! That the blocks of keys which a tile goes through hold, once, each key that any of its queries sees.

use olc_ir::plan::Stage;
use olc_ir::{Atom, Axis, Expr, Func};

use super::stage::{Attention, StagePoint, nest_of};
use crate::verify::Property::{Bounds, Coverage};
use crate::verify::plan::claims::{Judge, Verdict, ensure, reject};
use crate::verify::plan::nest::{Digits, Frame, Share, Shares, Stored, Terms, Translation, share_of};
use crate::verify::prover::exact;

/// A fact of more atoms is assumed whole, which bounds the number of its parts.
const MAX_SPLIT_SIZE: usize = 128;

/// A symbol that a stage works out, and what it is.
struct Bound {
    symbol: Expr,
    value: Expr,
}

/// The bounds on the keys that a tile works out, if any. The last is their end.
#[derive(Default)]
pub struct KeyBounds {
    bounds: Vec<Bound>,
}

/// The keys of one block, and those of all a tile's blocks.
pub struct Keys {
    pub block: Share,
    /// What the bounds are, with none of their symbols.
    first: Expr,
    end: Expr,
}

impl Keys {
    /// `key` must be one of the block's. It then lies between the bounds, which makes some guards needless.
    pub fn assume_between_bounds(&self, judge: &mut Judge, key: &Expr) {
        assume_in_parts(judge, key - &self.first);
        assume_in_parts(judge, &self.end - 1 - key);
    }
}

/// Assumes that `fact` is at least zero. Where it is a minimum or a maximum of several, it assumes those that
/// follow. Each part of a bound comes from one guard, which then needs no proof by cases.
fn assume_in_parts(judge: &mut Judge, fact: Expr) {
    let extreme = fact.terms().iter().find_map(|term| match &term.atoms[..] {
        [Atom::Call(func @ (Func::Min | Func::Max), args)] => Some((term, *func, args)),
        _ => None,
    });
    if let Some((term, func, args)) = extreme.filter(|_| fact.size() <= MAX_SPLIT_SIZE) {
        let [a, b] = [&args.0, &args.1].map(|side| &fact - term.clone() + side * term.coefficient);
        let parts = if (func == Func::Min) == (term.coefficient > 0) {
            vec![a, b]
        } else if judge.holds(&(-&a - 1)) {
            vec![b]
        } else if judge.holds(&(-&b - 1)) {
            vec![a]
        } else {
            Vec::new()
        };
        parts.into_iter().for_each(|part| assume_in_parts(judge, part));
    }
    judge.points.assume(fact);
}

impl KeyBounds {
    /// Binds the symbols that the first of `stages` define, and returns the other stages.
    pub fn bind<'s>(
        &mut self,
        judge: &mut Judge,
        terms: &mut Terms,
        attention: &Attention,
        shares: &Shares,
        stages: &'s [Stage],
    ) -> Verdict<&'s [Stage]> {
        let [stage, Stage::Bind { .. }, ..] = stages else { return Ok(stages) };
        let stores = StagePoint::enter(judge, terms, attention, shares, stage)?.stores;
        let is_plain =
            nest_of(stage)?.body.axes.is_empty() && stores.iter().all(|store| store.guards.is_empty());
        ensure!(is_plain, Order, "the bounds on its keys may not be stored");
        for store in &stores {
            let table = &judge.plan.buffers[store.target];
            ensure!(table.is_scratch(), NoRaces, "its tiles share the bounds on their keys");
            judge.within("the place of a bound", &store.address, &table.elements)?;
        }
        let mut rest = &stages[1..];
        while let [Stage::Bind { sym, buffer, position }, later @ ..] = rest {
            let is_read = |store: &&Stored| store.target == *buffer && store.address == i64::from(*position);
            let Some(store) = stores.iter().rfind(is_read) else {
                reject!(Order, "a bound is read but not stored")
            };
            let value = terms.as_expr(store.value);
            judge.nonnegative(Bounds, "a bound on the keys", &value)?;
            let axis = judge.points.add_unbounded_axis();
            judge.points.bind(*sym, axis);
            self.bounds.push(Bound { symbol: axis.into(), value });
            rest = later;
        }
        Ok(rest)
    }

    /// `expr`, with what each symbol is in its place.
    fn spelled_out(&self, expr: &Expr) -> Expr {
        let value = |atom: &_| self.bounds.iter().find(|bound| bound.symbol.as_atom() == Some(atom));
        exact::substitute(expr, &mut |atom| value(atom).map(|bound| bound.value.clone()))
    }

    /// Checks the loop over the blocks, whose position is `block`, and returns the keys of one. `last` is its
    /// last stage.
    pub fn block(
        &self,
        judge: &mut Judge,
        terms: &mut Terms,
        attention: &Attention,
        shares: &Shares,
        block: Axis,
        last: &Stage,
    ) -> Verdict<Keys> {
        let nest = nest_of(last)?;
        let span = Digits::new(judge, &nest.body, &nest.origin)?.span(judge, attention.key());
        let length = |keys: &Share| keys.start.stride(block)?.as_const().filter(|&length| length > 0);
        let Some((length, keys)) = span.and_then(|span| Some((length(&span.share)?, span.share))) else {
            reject!(Coverage, "its blocks of keys do not follow each other")
        };
        let first = &keys.start - Expr::from(block) * length;
        let all = &attention.body.extents[attention.key()];
        let end = self.bounds.last().map_or(all, |bound| &bound.symbol);
        let blocks = judge.points.extent(block).cloned().unwrap_or_default();
        judge.at_most(Coverage, "the number of keys", &(end - &first), &(blocks * length))?;
        judge.scoped(|judge| {
            judge.points.enter(block);
            let wanted = exact::max(exact::min(end - &keys.start, length), 0);
            judge.equal(Coverage, "the number of keys in a block", &keys.extent, &wanted)
        })?;

        let [first, end] = [&first, end].map(|bound| self.spelled_out(bound));
        judge.nonnegative(Bounds, "the first key", &first)?;
        judge.at_most(Bounds, "the end of the keys", &end, &exact::max(all, &first))?;
        judge.scoped(|judge| {
            let mut seen = Frame::default();
            for axis in attention.body.extents.keys() {
                seen.detach(judge, axis, &share_of(judge, shares, attention.body, axis));
            }
            let guards = Translation::new(attention.body, &seen).exprs(judge, terms, &attention.fold.guards);
            guards.into_iter().for_each(|guard| judge.points.assume(guard));
            let key = &seen.at[attention.key()];
            judge.at_most(Coverage, "the first key of a tile", &first, key)?;
            judge.at_most(Coverage, "a key that a query sees", key, &(&end - 1))
        })?;
        Ok(Keys { block: keys, first, end })
    }
}
