//! Which experts each token goes to, and with what shares.

use olc_ir::graph::{Builder, FoldKind, Term, Value};
use olc_ir::{DType, Expr};

use crate::ops::common::operands::{dims, positive, require_shape};
use crate::ops::microsoft::attention::refuse;
use crate::{Node, Result};

/// A choice is one of a token's experts. Choices are numbered token by token.
pub struct Routing {
    pub tokens: Expr,
    per_token: i64,
    /// For each choice, its expert and its share of the token's result.
    experts: Value,
    shares: Value,
    /// The choices, sorted by expert, and how many each expert has.
    order: Value,
    counts: Value,
}

/// The work of one expert.
pub struct Visit {
    pub expert: Expr,
    pub choices: Value,
    /// How many choices this expert and those before it have.
    pub end: Expr,
}

impl Routing {
    /// The shares come from `weights`, or else from a softmax of the scores. If it `normalises`, each token's add up to 1.
    pub fn new(node: &Node, graph: &mut Builder, weights: Option<Value>, normalises: bool) -> Result<Self> {
        refuse(node.flag_or("use_sparse_mixer", false)?, "\"use_sparse_mixer\"")?;
        let per_token = positive(node, "k", Some(1))?;
        let scores = graph.cast(node.numeric(1)?, DType::F32)?;
        let [tokens, count] = dims(graph, scores, "scores of experts")?;
        // As in ONNX Runtime, the later of two experts wins a tie.
        let last = &count - 1;
        let reversed = graph.compute(&graph.shape(scores), |scope, index| {
            scope.read(scores, &[index[0].clone(), &last - &index[1]])
        })?;
        let chosen = graph.sort(reversed, 1, &per_token.into(), true)?;
        let chosen = graph.map(chosen, |place| place.scope().index(&last) - place)?;
        let weights = weights.map_or_else(|| graph.softmax(scores, &[1]), Ok)?;
        require_shape(graph, weights, &[tokens.clone(), count.clone()], "weights of experts")?;
        let mut shares = graph.compute(&graph.shape(chosen), |scope, index| {
            scope.read(weights, &[index[0].clone(), scope.read(chosen, index).as_index()]).cast(DType::F32)
        })?;
        if normalises {
            let totals = graph.reduce(shares, &[1], FoldKind::Sum, |share| share)?;
            shares =
                graph.zip([shares, totals], |[share, total]| total.eq(0.0).select(total, share / total))?;
        }
        let choices = [&tokens * per_token];
        let experts = graph.reshape(chosen, &choices)?;
        let shares = graph.reshape(shares, &choices)?;
        let order = graph.sort(experts, 0, &choices[0], false)?;
        let none = graph.fill(DType::I64, &[count], 0.0)?;
        let counts = graph.update(none, &choices, |scope, counts, index| {
            let expert = [scope.read(experts, index).as_index()];
            scope.store(counts, &expert, Vec::new(), scope.read(counts, &expert) + 1);
        })?;
        Ok(Self { tokens, per_token, experts, shares, order, counts })
    }

    pub fn choices(&self) -> Expr {
        &self.tokens * self.per_token
    }

    pub fn token(&self, choice: Term) -> Expr {
        choice.as_index().div_floor(self.per_token)
    }

    pub fn share<'a>(&self, choice: Term<'a>) -> Term<'a> {
        choice.scope().read(self.shares, &[choice.as_index()])
    }

    /// The next expert that has work, where the scalar `done` counts the choices of those before it.
    pub fn visit(&self, graph: &mut Builder, done: Value) -> Result<Visit> {
        let start = graph.sizes(done)?.remove(0);
        let expert = graph.compute(&[], |scope, _| {
            let choice = scope.read(self.order, std::slice::from_ref(&start));
            scope.read(self.experts, &[choice.as_index()])
        })?;
        let expert = graph.sizes(expert)?.remove(0);
        let count = if self.tokens == 1 {
            Expr::ONE
        } else {
            let count =
                graph.compute(&[], |scope, _| scope.read(self.counts, std::slice::from_ref(&expert)))?;
            graph.sizes(count)?.remove(0)
        };
        Ok(Visit { expert, choices: graph.slice(self.order, 0, &start, &count)?, end: start + count })
    }
}
