//! The streaming softmax, written out as the terms that each stage of a tile must store.
//!
//! That these steps give the mean which the fold defines is trusted. That the stages are these steps, over
//! the right elements and within their tables, is proved.

use olc_ir::plan::{Buffer, Op, Stage};
use olc_ir::scalar::{Binary, Fold, FoldKind, Scalar, Unary};
use olc_ir::{DType, Expr, Number};

use super::keys::{KeyBounds, Keys};
use super::stage::{Attention, StagePoint, Table};
use crate::verify::plan::claims::{Judge, Verdict, reject};
use crate::verify::plan::nest::{Shares, Terms, Translation};

/// What a tile keeps for each query from one block of keys to the next.
struct Totals {
    greatest: Table,
    weight: Table,
    sums: Table,
}

/// A scalar of the score that a stage of its own has worked out.
struct Tabulated {
    scalar: Scalar,
    table: Table,
}

struct Stream<'a> {
    attention: &'a Attention<'a>,
    /// The type of the softmax.
    dtype: DType,
    terms: Terms,
    buffers: Vec<Buffer>,
    tabulated: Vec<Tabulated>,
    ignored: Vec<Expr>,
}

/// Where the stages work out more than the fold does.
#[derive(Default)]
pub struct Liberties {
    /// The fold's guards that may fail for a key which is scored.
    pub ignored: Vec<Expr>,
    /// Whether any part of the score has a stage of its own.
    pub moves_terms: bool,
}

/// Checks the stages of a tile that has these `shares`, and adds to `liberties`.
pub fn check(
    judge: &mut Judge,
    attention: &Attention,
    shares: &Shares,
    stages: &[Stage],
    liberties: &mut Liberties,
) -> Verdict {
    let dtype = if attention.body.dtype(attention.result) == DType::F64 { DType::F64 } else { DType::F32 };
    let mut stream = Stream {
        attention,
        dtype,
        terms: Terms::default(),
        buffers: Vec::new(),
        tabulated: Vec::new(),
        ignored: Vec::new(),
    };
    let mut bounds = KeyBounds::default();
    let stages = bounds.bind(judge, &mut stream.terms, attention, shares, stages)?;
    let [reset, reset_sums, early @ .., Stage::Repeat { sym, count, stages: each }, invert, finish] = stages
    else {
        reject!(Coverage, "its stages are not those of a streaming softmax")
    };
    let totals = stream.reset(judge, shares, [reset, reset_sums])?;
    early.iter().try_for_each(|stage| stream.tabulate(judge, shares, stage))?;
    judge.scoped(|judge| {
        let [parts @ .., score, raise, weigh, total, accumulate] = &each[..] else {
            reject!(Coverage, "its blocks' stages are not those of a streaming softmax")
        };
        let block = judge.points.add_axis(judge.size(count));
        judge.points.bind(*sym, block);
        let keys = bounds.block(judge, &mut stream.terms, attention, shares, block, accumulate)?;
        judge.points.enter(block);
        let mut shares = shares.clone();
        shares[attention.key()] = Some(keys.block.clone());
        parts.iter().try_for_each(|stage| stream.tabulate(judge, &shares, stage))?;
        let scores = stream.score(judge, &shares, &keys, score)?;
        stream.add_block(judge, &shares, &totals, &scores, [raise, weigh, total, accumulate])
    })?;
    stream.finish(judge, shares, &totals, [invert, finish])?;
    liberties.moves_terms |= !stream.tabulated.is_empty();
    liberties.ignored.extend(stream.ignored);
    Ok(())
}

impl Stream<'_> {
    fn stage<T>(
        &mut self,
        judge: &mut Judge,
        shares: &Shares,
        stage: &Stage,
        check: impl FnOnce(&mut Self, &mut Judge, &StagePoint) -> Verdict<T>,
    ) -> Verdict<T> {
        judge.scoped(|judge| {
            let point = StagePoint::enter(judge, &mut self.terms, self.attention, shares, stage)?;
            check(self, judge, &point)
        })
    }

    fn float(&mut self, value: f64) -> Scalar {
        self.terms.writer().float(value, self.dtype)
    }

    fn binary(&mut self, op: Binary, a: Scalar, b: Scalar) -> Scalar {
        self.terms.writer().binary(op, a, b)
    }

    fn exp_of_difference(&mut self, a: Scalar, b: Scalar) -> Scalar {
        let difference = self.binary(Binary::Sub, a, b);
        self.terms.push(Op::Unary(Unary::ExpOfNonpositive, difference), self.dtype)
    }

    fn over_keys(
        &mut self,
        judge: &mut Judge,
        point: &StagePoint,
        kind: FoldKind,
        terms: &[Scalar],
    ) -> Scalar {
        let axes = point.frame.digits_of(&[self.attention.key()]);
        self.terms.fold(judge, Fold { kind, axes, guards: Vec::new(), terms: terms.into() }, self.dtype)
    }

    fn reset(&mut self, judge: &mut Judge, shares: &Shares, [first, second]: [&Stage; 2]) -> Verdict<Totals> {
        let lowest = self.float(if self.dtype == DType::F64 { f64::MIN } else { f32::MIN.into() });
        let zero = self.float(0.0);
        let [greatest, weight] = self.stage(judge, shares, first, |this, judge, point| {
            let greatest = point.new_table(judge, 0, &mut this.buffers)?;
            let weight = point.new_table(judge, 1, &mut this.buffers)?;
            point.fills(judge, &mut this.terms, &[(&greatest, lowest), (&weight, zero)])?;
            Ok([greatest, weight])
        })?;
        self.stage(judge, shares, second, |this, judge, point| {
            let sums = point.new_table(judge, 0, &mut this.buffers)?;
            point.fills(judge, &mut this.terms, &[(&sums, zero)])?;
            Ok(Totals { greatest, weight, sums })
        })
    }

    /// Finds the scalars of the score that `stage` fills a table with.
    fn tabulate(&mut self, judge: &mut Judge, shares: &Shares, stage: &Stage) -> Verdict {
        let body = self.attention.body;
        let of_score = body.cone([self.attention.fold.terms[0]]);
        self.stage(judge, shares, stage, |this, judge, point| {
            let table = point.new_table(judge, 0, &mut this.buffers)?;
            let dtype = judge.plan.buffers[table.buffer].dtype;
            let mut translation = Translation::new(body, &point.frame);
            let scalars =
                body.scalars.keys().filter(|&scalar| of_score[scalar] && body.dtype(scalar) == dtype);
            for scalar in scalars {
                let term = translation.term(judge, &mut this.terms, scalar);
                if judge.attempt(|judge| point.fills(judge, &mut this.terms, &[(&table, term)])) {
                    this.tabulated.push(Tabulated { scalar, table });
                    return Ok(());
                }
            }
            reject!(Coverage, "the table {} holds no part of the score", table.buffer)
        })
    }

    /// A key that a guard hides scores minus infinity.
    fn score(&mut self, judge: &mut Judge, shares: &Shares, keys: &Keys, stage: &Stage) -> Verdict<Table> {
        let Attention { body, fold, .. } = *self.attention;
        self.stage(judge, shares, stage, |this, judge, point| {
            let scores = point.new_table(judge, 0, &mut this.buffers)?;
            let guards = Translation::new(body, &point.frame).exprs(judge, &mut this.terms, &fold.guards);
            let mut translation = Translation::new(body, &point.frame);
            for Tabulated { scalar, table } in &this.tabulated {
                translation.replace(*scalar, point.read(judge, &mut this.terms, table));
            }
            let score = translation.term(judge, &mut this.terms, fold.terms[0]);
            let score = this.terms.push(Op::Cast(score), this.dtype);
            let [yes, no] = [1, 0].map(|bit| this.terms.push(Op::Const(Number(bit)), DType::Bool));
            let hidden = this.float(f64::NEG_INFINITY);
            keys.assume_between_bounds(judge, &point.frame.at[this.attention.key()]);
            let may_fail = fold.guards.iter().zip(&guards).filter(|(_, placed)| !judge.holds(placed));
            this.ignored.extend(may_fail.map(|(guard, _)| guard.clone()));
            let is_seen = this.terms.when(judge, guards, yes, no);
            let wanted = this.terms.push(Op::Select(is_seen, score, hidden), this.dtype);
            point.fills(judge, &mut this.terms, &[(&scores, wanted)])?;
            Ok(scores)
        })
    }

    /// Raises the greatest scores, turns the scores into weights, and adds those and the weighted values up.
    fn add_block(
        &mut self,
        judge: &mut Judge,
        shares: &Shares,
        totals: &Totals,
        scores: &Table,
        [raise, weigh, total, accumulate]: [&Stage; 4],
    ) -> Verdict {
        let decay = self.stage(judge, shares, raise, |this, judge, point| {
            let decay = point.new_table(judge, 0, &mut this.buffers)?;
            let [old, score] =
                [&totals.greatest, scores].map(|table| point.read(judge, &mut this.terms, table));
            let new = this.over_keys(judge, point, FoldKind::FastMax, &[score]);
            let greatest = this.binary(Binary::Max, old, new);
            let factor = this.exp_of_difference(old, greatest);
            point.fills(judge, &mut this.terms, &[(&decay, factor), (&totals.greatest, greatest)])?;
            Ok(decay)
        })?;
        self.stage(judge, shares, weigh, |this, judge, point| {
            let [score, greatest] =
                [scores, &totals.greatest].map(|table| point.read(judge, &mut this.terms, table));
            let weight = this.exp_of_difference(score, greatest);
            point.fills(judge, &mut this.terms, &[(scores, weight)])
        })?;
        let add_decayed =
            |this: &mut Self, judge: &mut Judge, point: &StagePoint, table: &Table, term: Scalar| {
                let [old, decay] = [table, &decay].map(|table| point.read(judge, &mut this.terms, table));
                let kept = this.binary(Binary::Mul, old, decay);
                let sum = this.binary(Binary::Add, kept, term);
                point.fills(judge, &mut this.terms, &[(table, sum)])
            };
        self.stage(judge, shares, total, |this, judge, point| {
            let weight = point.read(judge, &mut this.terms, scores);
            let sum = this.over_keys(judge, point, FoldKind::Sum, &[weight]);
            add_decayed(this, judge, point, &totals.weight, sum)
        })?;
        let Attention { body, fold, .. } = *self.attention;
        self.stage(judge, shares, accumulate, |this, judge, point| {
            let weight = point.read(judge, &mut this.terms, scores);
            let value = Translation::new(body, &point.frame).term(judge, &mut this.terms, fold.terms[1]);
            let value = this.terms.push(Op::Cast(value), this.dtype);
            let sum = this.over_keys(judge, point, FoldKind::DOT, &[weight, value]);
            add_decayed(this, judge, point, &totals.sums, sum)
        })
    }

    /// Divides by the weights.
    fn finish(
        &mut self,
        judge: &mut Judge,
        shares: &Shares,
        totals: &Totals,
        [invert, finish]: [&Stage; 2],
    ) -> Verdict {
        self.stage(judge, shares, invert, |this, judge, point| {
            let one = this.float(1.0);
            let weight = point.read(judge, &mut this.terms, &totals.weight);
            let inverse = this.binary(Binary::Div, one, weight);
            point.fills(judge, &mut this.terms, &[(&totals.weight, inverse)])
        })?;
        let Attention { body, result, fold } = *self.attention;
        self.stage(judge, shares, finish, |this, judge, point| {
            let [sum, inverse] =
                [&totals.sums, &totals.weight].map(|table| point.read(judge, &mut this.terms, table));
            let mut mean = this.binary(Binary::Mul, sum, inverse);
            if fold.kind == (FoldKind::Attention { zero_if_nan: true }) {
                let [infinity, zero] = [f64::INFINITY, 0.0].map(|value| this.float(value));
                let is_weighed = this.binary(Binary::Lt, inverse, infinity);
                mean = this.terms.push(Op::Select(is_weighed, mean, zero), this.dtype);
            }
            let mean = this.terms.push(Op::Cast(mean), body.dtype(result));
            point.finishes(judge, &mut this.terms, result, mean)
        })
    }
}
