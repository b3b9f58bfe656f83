//! Finds the size that counts a model's rows.

use std::collections::BTreeMap;

use olc_ir::graph::{Graph, Node, Op, ValueInfo};
use olc_ir::{Atom, Expr, Sym};
use rustc_hash::FxHashMap;

use crate::estimate;

/// What an open size is taken to be, to see how fast a tensor grows with it.
const LARGE_SIZE: i64 = 1 << 16;

pub struct Batch {
    pub rows: Expr,
    pub most_rows: Option<usize>,
    equals: Equals,
}

/// The sizes that the model asserts to be equal, as those of a table's columns are when each is an input.
#[derive(Default)]
struct Equals(FxHashMap<Sym, Sym>);

impl Equals {
    fn find(graph: &Graph) -> Self {
        let mut equals = Self::default();
        for node in &graph.nodes {
            let Op::Assert { holds, .. } = &node.op else { continue };
            for difference in holds.iter().filter(|&expr| holds.contains(&-expr)) {
                if let [a, b] = difference.symbols()[..]
                    && *difference == Expr::from(a) - b
                    && holds.iter().all(|expr| graph.follows_from_inputs(expr))
                {
                    equals.join(a, b);
                }
            }
        }
        equals
    }

    fn join(&mut self, a: Sym, b: Sym) {
        let [a, b] = [a, b].map(|sym| self.leader(sym));
        if a != b {
            self.0.insert(a.max(b), a.min(b));
        }
    }

    fn leader(&self, mut sym: Sym) -> Sym {
        while let Some(&earlier) = self.0.get(&sym) {
            sym = earlier;
        }
        sym
    }

    /// The same size, with one symbol for all that are equal.
    fn canonical(&self, size: &Expr) -> Expr {
        size.substitute(&mut |atom| {
            if let Atom::Sym(sym) = atom { Some(self.leader(*sym).into()) } else { None }
        })
    }
}

impl Batch {
    /// The most common first dimension among those that the inputs' shapes decide, and that may exceed `fewest_rows`.
    pub fn find(graph: &Graph, fewest_rows: usize) -> Option<Self> {
        let equals = Equals::find(graph);
        let mut counts: BTreeMap<Expr, usize> = BTreeMap::new();
        for tensor in graph.nodes.iter().flat_map(Node::outputs) {
            if let Some(first) = graph.values[tensor].shape.first() {
                *counts.entry(equals.canonical(first)).or_default() += 1;
            }
        }
        let most_of = |rows: &Expr| estimate::upper_bound(rows).map(|most| most.max(0) as usize);
        counts.retain(|rows, _| {
            most_of(rows).is_none_or(|most| most > fewest_rows) && graph.follows_from_inputs(rows)
        });
        let (rows, _) = counts.into_iter().max_by_key(|(_, count)| *count)?;
        Some(Self { most_rows: most_of(&rows), rows, equals })
    }

    pub fn is_rows(&self, size: &Expr) -> bool {
        self.equals.canonical(size) == self.rows
    }

    /// Whether `size` changes with the number of rows.
    pub fn decides(&self, size: &Expr) -> bool {
        let own = self.rows.symbols();
        size.symbols().into_iter().any(|sym| own.contains(&self.equals.leader(sym)))
    }

    /// The dimension of a tensor that has the rows, if any does.
    pub fn dimension(&self, tensor: &ValueInfo) -> Option<usize> {
        tensor.shape.iter().position(|size| self.is_rows(size))
    }

    /// The bytes of a row, if one dimension of a tensor has the rows and the others are fixed.
    pub fn bytes_of_row(&self, tensor: &ValueInfo) -> Option<usize> {
        let mut others = tensor.shape.clone();
        others.remove(self.dimension(tensor)?);
        Some(others.iter().product::<Expr>().as_const()? as usize * tensor.dtype.bytes())
    }

    /// About the bytes that a tensor of any shape has for each row of a large batch, unless other open sizes decide that.
    pub fn share_of_row(&self, tensor: &ValueInfo) -> Option<usize> {
        let bytes = self.equals.canonical(&tensor.count()) * tensor.dtype.bytes();
        if self.rows.as_const().is_none() && !self.decides(&bytes) {
            return Some(0);
        }
        let own = self.rows.symbols();
        if !bytes.symbols().iter().all(|sym| own.contains(sym)) {
            return None;
        }
        let [bytes, rows] = [&bytes, &self.rows].map(|size| size.evaluate(&mut |_| LARGE_SIZE));
        usize::try_from(bytes.checked_div(rows)?).ok()
    }
}
