//! What is known of the elements of a graph's integer tensors.

use std::cell::OnceCell;

use olc_ir::graph::{Compute, Graph, Node, Op, Value, walk};
use olc_ir::{Atom, DType, Expr, Sym};
use rustc_hash::FxHashMap;

use super::formulas::{Formulas, Insight, SIZES};
use super::known::{Alternative, Known, Unknowns, own_position, range_of};
use super::tables::{Column, Tables};
use crate::verify::prover::interval::Interval;

/// The longest chain of tensors that is followed, which bounds recursion.
const MAX_DEPTH: usize = 12;

pub struct Contents<'a> {
    graph: &'a Graph,
    pub(super) unknowns: Unknowns,
    tables: Tables,
    makers: OnceCell<FxHashMap<Value, &'a Node>>,
    /// What holds of every element of a tensor, in symbols, unknowns and its [`own_position`]s.
    found: FxHashMap<Value, Known>,
    /// The intervals that some symbols are known to lie in, beyond what they say themselves.
    limits: FxHashMap<Sym, Interval>,
    depth: usize,
}

impl<'a> Contents<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self {
            graph,
            unknowns: Unknowns::default(),
            tables: Tables::default(),
            makers: OnceCell::new(),
            found: FxHashMap::default(),
            limits: FxHashMap::default(),
            depth: 0,
        }
    }

    /// From now on, `sym` lies in `interval`.
    pub fn limit(&mut self, sym: Sym, interval: Interval) {
        self.limits.insert(sym, interval);
        self.found = FxHashMap::default();
    }

    /// The values that a symbol, an axis or a scalar can have.
    pub fn leaf_range(&self, leaf: &Atom) -> Interval {
        let limit = if let Atom::Sym(sym) = leaf { self.limits.get(sym).copied() } else { None };
        limit.unwrap_or_else(|| Interval::of_leaf(leaf))
    }

    /// The values that an expression of sizes can have.
    pub(super) fn size_range(&self, expr: &Expr) -> Interval {
        let widest = if expr.is_signed() { range_of(DType::I64) } else { SIZES };
        Interval::of(expr, &mut |leaf| self.leaf_range(leaf)).intersect(widest)
    }

    pub(super) fn any_of(&mut self, column: Column) -> Known {
        let range = self.tables.range(self.graph, &column);
        Known { column: Some(column), ..self.unknowns.any_in(range) }
    }

    /// An element of an integer tensor, which must exist. The index may be left out.
    pub fn element(&mut self, tensor: Value, index: &[Expr]) -> Known {
        let info = &self.graph.values[tensor];
        if info.constant.is_some() {
            let fields = info.shape.last().and_then(Expr::as_const).unwrap_or(0);
            let field = index.last().and_then(Expr::as_const).filter(|field| (0..fields).contains(field));
            return self.any_of(Column {
                table: tensor,
                field: field.map(|field| field as usize),
                steps: Vec::new(),
            });
        }
        // The first of a row of a suppression counts the others.
        if index.last().is_some_and(|position| *position == 0)
            && let Some(Node { op: Op::Suppress(_), .. }) = self.maker(tensor)
        {
            let slots = &info.shape[index.len() - 1];
            return self.unknowns.position(slots, self.size_range(slots).high);
        }
        if !self.found.contains_key(&tensor) {
            self.depth += 1;
            let known = if self.depth <= MAX_DEPTH { self.work_out(tensor) } else { None };
            self.depth -= 1;
            let known = known.unwrap_or_else(|| self.unknowns.any_in(range_of(info.dtype)));
            self.found.insert(tensor, known);
        }
        self.unknowns.at_index(&self.found[&tensor], index)
    }

    fn maker(&self, tensor: Value) -> Option<&'a Node> {
        let makers = self.makers.get_or_init(|| {
            let mut makers = FxHashMap::default();
            walk(&self.graph.nodes, &mut |node| {
                makers.extend(node.outputs().into_iter().map(|output| (output, node)))
            });
            makers
        });
        makers.get(&tensor).copied()
    }

    /// `None` if its type is all that is known.
    fn work_out(&mut self, tensor: Value) -> Option<Known> {
        let alternatives = match &self.maker(tensor)?.op {
            Op::Compute(compute) => self.stored(compute, tensor),
            Op::Concat { parts, .. } => parts.iter().map(|&part| self.element(part, &[])).collect(),
            Op::If(choice) => {
                let position = choice.outputs.iter().position(|&output| output == tensor)?;
                choice.branches.iter().map(|branch| self.element(branch.results[position], &[])).collect()
            }
            Op::Sort { keys, axis, .. } => {
                let length = &self.graph.values[*keys].shape[*axis];
                let mut position = self.unknowns.position(length, self.size_range(length).high);
                position.holds.push(length - 1);
                vec![position]
            }
            _ => return None,
        };
        Some(match <[Known; 1]>::try_from(alternatives) {
            Ok([only]) => only,
            Err(all) => self.unknowns.either(all.into_iter().map(Alternative::from).collect(), Vec::new()),
        })
    }

    /// Each value that `compute` can leave in its target `tensor`.
    fn stored(&mut self, compute: &Compute, tensor: Value) -> Vec<Known> {
        let mut formulas = Formulas::new(compute, Insight::Contents);
        let mut values: Vec<Known> =
            compute.initial.iter().map(|&initial| self.element(initial, &[])).collect();
        for store in compute.stores.iter().filter(|store| store.target == tensor) {
            let mut value = formulas.scalar(self, store.value);
            for (dimension, position) in store.index.iter().enumerate() {
                let own = own_position(dimension);
                match position.as_axis() {
                    Some(axis) if value.uses(axis) => {
                        value.holds.extend([axis.into(), &compute.extents[axis] - 1 - axis]);
                        value =
                            value.substitute(&mut |atom| (*atom == Atom::Axis(axis)).then(|| own.clone()));
                    }
                    None if compute.stores.len() > 1 && !position.varies() => {
                        value.holds.extend([&own - position, position - own])
                    }
                    _ => {}
                }
            }
            let axes = compute.axes.iter().map(|&axis| (axis, &compute.extents[axis]));
            values.push(self.unknowns.at_some_point(value, axes));
        }
        values
    }
}
