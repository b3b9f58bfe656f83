//! Scaled dot-product attention, which every attention operator but the linear one comes down to.

use olc_ir::graph::{Builder, FoldKind, Scope, Term, Value};
use olc_ir::{DType, Expr};

use super::rows::Rows;
use crate::ops::common::operands::{dims, divide, require_shape, wide_type};
use crate::{Error, Result};

/// A number of keys, which may differ between the entries of a batch.
#[derive(Clone)]
pub enum Keys {
    Same(Expr),
    /// An `i64` for each entry.
    Each(Value),
}

impl Keys {
    pub fn at(&self, scope: Scope, batch: &Expr) -> Expr {
        match self {
            Self::Same(count) => count.clone(),
            Self::Each(counts) => scope.read(*counts, std::slice::from_ref(batch)).as_index(),
        }
    }
}

/// How far along its way to the softmax a score is.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum ScoreForm {
    Scaled,
    Capped,
    Masked,
}

struct Mask {
    value: Value,
    /// What it broadcasts to.
    shape: [Expr; 4],
}

/// Queries, keys and values are `[batch, heads, sequence, width]`. Neighbouring heads of queries
/// share a head of keys and values.
pub struct Attention {
    queries: Value,
    keys: Rows,
    values: Rows,
    /// `[batch, heads, queries, keys]`.
    shape: [Expr; 4],
    /// How many heads of queries share a head of keys.
    group: Expr,
    masks: Vec<Mask>,
    /// Without one, it is the reciprocal of the root of the keys' width.
    pub scale: Option<f64>,
    /// No limit unless it is above zero.
    pub softcap: f64,
    /// The position among the keys of the first query.
    pub offset: Keys,
    /// How many keys a query sees before its own position, and after it.
    pub reach: [Option<i64>; 2],
    /// Whether the last query sees every key after its own position, whatever the reach.
    pub last_sees_all: bool,
    /// Keys from any of these on are hidden.
    pub ends: Vec<Keys>,
}

impl Attention {
    pub fn new(graph: &mut Builder, [q, k, v]: [Value; 3]) -> Result<Self> {
        let v = graph.cast(v, graph.dtype(q))?;
        Self::over(graph, q, [k, v].map(|x| Rows::plain(graph, x)))
    }

    /// Like [`Self::new`], for keys and values that are stored in any way.
    pub fn over(graph: &mut Builder, q: Value, [k, v]: [Rows; 2]) -> Result<Self> {
        let [batch, heads, queries, width] = dims(graph, q, "queries")?;
        let [_, shared, keys, _] = k.shape(graph, "keys")?;
        let [.., columns] = v.shape(graph, "values")?;
        for (rows, width, what) in [(&k, width, "keys"), (&v, columns, "values")] {
            let mut shape = [batch.clone(), shared.clone(), keys.clone(), width];
            if let Some(pages) = &rows.pages {
                shape[0] = graph.shape(rows.elements).remove(0);
                shape[2] = pages.size.into();
            }
            require_shape(graph, rows.elements, &shape, what)?;
        }
        Ok(Self {
            queries: q,
            keys: k,
            values: Rows { dtype: graph.dtype(q), ..v },
            group: divide(graph, &heads, &shared, "heads of queries", "heads of keys")?,
            shape: [batch, heads, queries, keys],
            masks: Vec::new(),
            scale: None,
            softcap: 0.0,
            offset: Keys::Same(Expr::ZERO),
            reach: [None, None],
            last_sees_all: false,
            ends: Vec::new(),
        })
    }

    /// The shape of the scores: `[batch, heads, queries, keys]`.
    pub fn shape(&self) -> &[Expr; 4] {
        &self.shape
    }

    /// Adds numbers to the scores, or hides the keys at which a `Bool` mask is false.
    pub fn mask(&mut self, graph: &mut Builder, mask: Value) -> Result<()> {
        graph.require_broadcast(mask, &self.shape)?;
        self.masks.push(Mask { value: mask, shape: self.shape.clone() });
        Ok(())
    }

    /// Like [`Self::mask`], for one whose last axis is never broadcast. Keys beyond it are hidden.
    pub fn ragged_mask(&mut self, graph: &mut Builder, mask: Value) -> Result<()> {
        let Some(length) = graph.shape(mask).pop() else { return self.mask(graph, mask) };
        let mut shape = self.shape.clone();
        shape[3] = length.clone();
        graph.require_broadcast(mask, &shape)?;
        self.masks.push(Mask { value: mask, shape });
        self.ends.push(Keys::Same(length));
        Ok(())
    }

    /// The guards under which a query sees a key.
    fn guards(&self, scope: Scope, [batch, _, query, key]: &[Expr; 4]) -> Vec<Expr> {
        let behind = self.offset.at(scope, batch) + query - key;
        let [before, after] = self.reach.map(|reach| reach.map(|reach| reach.min(1 << 48)));
        let ends = self.ends.iter().map(|end| end.at(scope, batch) - 1 - key);
        let further = if self.last_sees_all {
            (query + 2 - &self.shape[2]).at_least(0) * &self.shape[3]
        } else {
            Expr::ZERO
        };
        let before = before.map(|before| -&behind + before);
        ends.chain(before).chain(after.map(|after| &behind + after + further)).collect()
    }

    fn masked<'a>(&self, score: Term<'a>, index: &[Expr; 4]) -> Term<'a> {
        self.masks.iter().fold(score, |score, Mask { value, shape }| {
            match score.scope().read_broadcast(*value, index, shape) {
                mask if mask.dtype() == DType::Bool => mask.select(score, f64::NEG_INFINITY),
                mask => score + mask.cast(score.dtype()),
            }
        })
    }

    /// The score at `index`, whose head takes its keys from the head `shared`.
    fn score<'a>(&self, scope: Scope<'a>, index: &[Expr; 4], shared: &Expr, stage: ScoreForm) -> Term<'a> {
        let q = self.queries;
        let [batch, head, query, key] = index.clone();
        let width = &scope.shape(q)[3..];
        let along = scope.axes(width);
        let q = scope.read(q, &[batch.clone(), head, query, along[0].clone()]);
        let k = self.keys.read(scope, &[batch, shared.clone(), key, along[0].clone()]);
        let product = scope.fold(FoldKind::DOT, &along, Vec::new(), &[q, k]);
        let mut score = match (self.scale, width[0].as_const()) {
            (Some(scale), _) => product * scale,
            (_, Some(width)) => product * (width as f64).sqrt().recip(),
            _ => product * scope.index(&width[0]).cast(product.dtype()).sqrt().recip(),
        };
        if stage >= ScoreForm::Capped && self.softcap > 0.0 {
            score = (score * self.softcap.recip()).tanh() * self.softcap;
        }
        if stage == ScoreForm::Masked { self.masked(score, index) } else { score }
    }

    /// The result, `[batch, heads, queries, width]`. It is NaN for a query that sees no key.
    pub fn apply(&self, graph: &mut Builder) -> Result<Value> {
        let [batch, heads, queries, _] = self.shape.clone();
        let [_, shared, _, columns] = self.values.shape(graph, "values")?;
        let shape = [batch.clone(), shared, self.group.clone(), queries.clone(), columns.clone()];
        let y = graph.compute(&shape, |scope, index| {
            let [batch, shared, member, query, column] = std::array::from_fn(|axis| index[axis].clone());
            let key = scope.axes(&self.shape[3..]);
            let at = [batch.clone(), &shared * &self.group + member, query, key[0].clone()];
            let score = self.score(scope, &at, &shared, ScoreForm::Masked);
            let value = self.values.read(scope, &[batch, shared, key[0].clone(), column]);
            scope.fold(
                FoldKind::Attention { zero_if_nan: false },
                &key,
                self.guards(scope, &at),
                &[score, value],
            )
        })?;
        Ok(graph.reshape(y, &[batch, heads, queries, columns])?)
    }

    /// Zeroes the rows of `y` whose query sees no key. A NaN that came from the data stays.
    pub fn zero_blind_rows(&self, graph: &mut Builder, y: Value) -> Result<Value> {
        if self.masks.is_empty() && self.ends.is_empty() && self.reach[0].is_none() {
            return Ok(y);
        }
        let by_head =
            |mask: &Mask| graph.shape(mask.value).iter().rev().nth(2).is_some_and(|size| *size != 1);
        let heads =
            if self.masks.iter().any(by_head) { self.shape[1].clone() } else { self.shape[1].at_most(1) };
        let dtype = wide_type(graph.dtype(y));
        let best = graph.compute(
            &[self.shape[0].clone(), heads, self.shape[2].clone(), Expr::ONE],
            |scope, index| {
                let key = scope.axes(&self.shape[3..]);
                let at = [&index[0], &index[1], &index[2], &key[0]].map(Expr::clone);
                scope.fold(
                    FoldKind::Max,
                    &key,
                    self.guards(scope, &at),
                    &[self.masked(scope.float(0.0, dtype), &at)],
                )
            },
        )?;
        let shape = graph.shape(y);
        Ok(graph.compute(&shape, |scope, index| {
            scope.read_broadcast(best, index, &shape).ne(f64::NEG_INFINITY).select(scope.read(y, index), 0.0)
        })?)
    }

    /// Every score, in at least f32.
    pub fn scores(&self, graph: &mut Builder, stage: ScoreForm) -> Result<Value> {
        Ok(graph.compute(&self.shape, |scope, index| {
            let at = std::array::from_fn(|axis| index[axis].clone());
            let score = self.score(scope, &at, &index[1].div_floor(&self.group), stage);
            let guards = if stage == ScoreForm::Masked { self.guards(scope, &at) } else { Vec::new() };
            scope.when(guards, score.cast(wide_type(score.dtype())), f64::NEG_INFINITY)
        })?)
    }

    /// The softmax of the scores, in at least f32.
    pub fn probabilities(&self, graph: &mut Builder) -> Result<Value> {
        let scores = self.scores(graph, ScoreForm::Masked)?;
        Ok(graph.softmax(scores, &[3])?)
    }
}

/// `[batch, sequence, heads * width]` as `[batch, heads, sequence, width]`.
pub fn split_heads(graph: &mut Builder, x: Value, heads: impl Into<Expr>) -> Result<Value> {
    let heads = heads.into();
    let [batch, length, hidden] = dims(graph, x, "a sequence")?;
    let width = divide(graph, &hidden, &heads, "features", "heads")?;
    Ok(graph.compute(&[batch, heads, length, width.clone()], |scope, index| {
        scope.read(x, &[index[0].clone(), index[2].clone(), &index[1] * width + &index[3]])
    })?)
}

/// Undoes [`split_heads`].
pub fn merge_heads(graph: &mut Builder, x: Value) -> Result<Value> {
    let [batch, heads, length, width] = dims(graph, x, "heads")?;
    let by_position = graph.transpose(x, &[0, 2, 1, 3])?;
    Ok(graph.reshape(by_position, &[batch, length, heads * width])?)
}

pub struct Appended {
    pub k: Value,
    pub v: Value,
    /// How many of the keys were cached.
    pub past: Expr,
}

/// Puts the cached keys and values, if there are any, before the new ones.
pub fn append(graph: &mut Builder, past: [Option<Value>; 2], [k, v]: [Value; 2]) -> Result<Appended> {
    match past {
        [None, None] => Ok(Appended { k, v, past: Expr::ZERO }),
        [Some(keys), Some(values)] => {
            let [_, _, length, _] = dims(graph, keys, "past keys")?;
            dims::<4>(graph, values, "past values")?;
            Ok(Appended { k: graph.concat(&[keys, k], 2)?, v: graph.concat(&[values, v], 2)?, past: length })
        }
        _ => Err(Error::invalid("needs both the past keys and the past values, or neither")),
    }
}
