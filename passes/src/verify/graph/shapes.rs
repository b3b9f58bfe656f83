//! What each primitive needs of the shapes of its operands and its outputs.

use olc_ir::graph::{Counter, If, Joined, Loop, Node, Op, Port, Suppress, Value};
use olc_ir::{Atom, Expr, Sym};
use rustc_hash::FxHashMap;

use super::repair::Check;
use super::walk::{Result, Walk};
use crate::verify::prover::{Domain, exact};
use crate::verify::{Property, Reason};

/// The most keys in a row that is sorted, whose positions must fit an `i32`.
const MAX_KEYS: i64 = 1 << 31;

fn replaced(shape: &[Expr], values: &FxHashMap<Sym, &Expr>) -> Vec<Expr> {
    let mut value =
        |atom: &Atom| if let Atom::Sym(sym) = atom { values.get(sym).copied().cloned() } else { None };
    shape.iter().map(|size| exact::substitute(size, &mut value)).collect()
}

impl<'a> Walk<'a> {
    fn shape(&self, value: Value) -> &'a [Expr] {
        &self.graph.values[value].shape
    }

    fn has_shape(&mut self, value: Value, wanted: &[Expr]) -> Result {
        let shape = self.shape(value);
        let differing = shape.iter().zip(wanted).filter(|(a, b)| a != b).flat_map(|(a, b)| [a - b, b - a]);
        let ranks = (shape.len() != wanted.len()).then(|| Expr::from(-1));
        self.require(differing.chain(ranks), |graph| {
            format!("{value}{} has the shape {}", graph.describe_shape(shape), graph.describe_shape(wanted))
        })
    }

    fn are_sizes(&mut self, sizes: &[Expr]) -> Result {
        let open = sizes.iter().filter(|size| size.as_const().is_none_or(|size| size < 0));
        self.require(open.cloned(), |graph| format!("no size in {} is negative", graph.describe_shape(sizes)))
    }

    fn is_at_most(&mut self, size: &Expr, limit: &Expr) -> Result {
        self.require([limit - size], |graph| {
            format!("{} is at most {}", graph.describe(size), graph.describe(limit))
        })
    }

    pub(super) fn one_element(&mut self, value: Value) -> Result {
        self.has_shape(value, &vec![Expr::ONE; self.shape(value).len()])
    }

    pub(super) fn derived_sizes(&mut self) -> Result {
        let mut sizes = self.graph.derived.iter().filter(|(sym, _)| !sym.signed);
        sizes.try_for_each(|(sym, definition)| {
            self.are_sizes(std::slice::from_ref(definition))?;
            if !sym.has_range() {
                return Ok(());
            }
            let room = sym.range.most().map(|most| -definition + most);
            self.require(room.into_iter().chain([definition - sym.range.least()]), |graph| {
                format!("{} is {}", graph.describe(definition), sym.range.in_words())
            })
        })
    }

    pub(super) fn port(&mut self, port: &Port) -> Result {
        match port.packed_bits {
            Some(bits) => {
                let count: Expr = port.shape.iter().product();
                self.has_shape(port.value, &[exact::div(count * i64::from(bits) + 7, 8)])
            }
            None => self.has_shape(port.value, &port.shape),
        }
    }

    /// For a node that has no regions.
    pub(super) fn operands_and_outputs(&mut self, node: &Node) -> Result {
        node.outputs().into_iter().try_for_each(|output| self.are_sizes(self.shape(output)))?;
        match &node.op {
            Op::Compute(compute) => match compute.initial {
                Some(initial) => self.has_shape(compute.stores[0].target, self.shape(initial)),
                None => Ok(()),
            },
            Op::Concat { parts, axis, output } => self.concat(parts, *axis, *output),
            Op::Sort { keys, axis, output, .. } => {
                let mut shape = self.shape(*keys).to_vec();
                let count = &self.shape(*output)[*axis];
                let length = std::mem::replace(&mut shape[*axis], count.clone());
                self.has_shape(*output, &shape)?;
                self.is_at_most(count, &length)?;
                self.is_at_most(&length, &MAX_KEYS.into())
            }
            Op::Suppress(suppress) => self.suppress(suppress),
            Op::Fourier { signal, output, .. } => {
                let [rows, length, parts] = self.shape(*signal) else { return self.wrong_rank(*signal) };
                let bins = &self.shape(*output)[1];
                self.has_shape(*output, &[rows.clone(), bins.clone(), 2.into()])?;
                self.is_at_most(&Expr::ONE, parts)?;
                self.is_at_most(parts, &2.into())?;
                self.is_at_most(&Expr::ONE, length)?;
                self.is_at_most(bins, length)
            }
            Op::Forest { features, forest, output, .. } => {
                let [rows, width] = self.shape(*features) else { return self.wrong_rank(*features) };
                self.has_shape(*output, &[rows.clone(), self.shape(*output)[1].clone()])?;
                self.is_at_most(&forest.features().into(), width)
            }
            Op::Bind { value, .. } => self.one_element(*value),
            // The other primitives ask nothing of shapes, or have become computes by now.
            _ => Ok(()),
        }
    }

    fn wrong_rank(&mut self, value: Value) -> Result {
        self.require([Expr::from(-1)], |_| format!("{value} has the right rank"))
    }

    fn concat(&mut self, parts: &[Value], axis: usize, output: Value) -> Result {
        let mut shape = self.shape(output).to_vec();
        for &part in parts {
            shape[axis] = self.shape(part)[axis].clone();
            self.has_shape(part, &shape)?;
        }
        shape[axis] = parts.iter().map(|&part| &self.shape(part)[axis]).sum();
        self.has_shape(output, &shape)
    }

    fn suppress(&mut self, suppress: &Suppress) -> Result {
        let [images, classes, boxes] = self.shape(suppress.scores) else {
            return self.wrong_rank(suppress.scores);
        };
        let [.., slots] = self.shape(suppress.output) else { return self.wrong_rank(suppress.output) };
        self.has_shape(suppress.boxes, &[images.clone(), boxes.clone(), 4.into()])?;
        self.has_shape(suppress.output, &[images.clone(), classes.clone(), slots.clone()])?;
        self.is_at_most(&Expr::ONE, slots)?;
        self.is_at_most(boxes, &MAX_KEYS.into())?;
        [suppress.most_overlap]
            .into_iter()
            .chain(suppress.least_score)
            .try_for_each(|value| self.one_element(value))
    }

    /// Shows that a size read from data is not negative, and tells the prover what else is known of it.
    pub(super) fn bind(&mut self, value: Value, sym: Sym) -> Result {
        let element = self.contents.element(value, &[]);
        let domain = Domain { extents: Vec::new(), guards: element.holds.clone() };
        if !sym.signed {
            if self.prover.proves(&domain, &element.value) {
                self.report.add_proof(Property::Shapes);
            } else {
                let claim = format!("the size {} is not negative", self.graph.describe(&sym.into()));
                self.leave_to_run(
                    Property::Shapes,
                    Reason::IndexFromData,
                    claim,
                    Check::Sizes(vec![sym.into()]),
                );
            }
        }
        element.facts_of(sym).iter().for_each(|holds| self.prover.assume(holds));
        Ok(())
    }

    pub(super) fn branch_results(&mut self, choice: &If, side: usize) -> Result {
        let sizes = choice.sizes.iter().map(|(sym, sizes)| (*sym, &sizes[side]));
        self.handed_over(
            sizes.collect(),
            choice.branches[side].results.iter().copied().zip(choice.outputs.iter().copied()),
        )
    }

    pub(super) fn loop_start(&mut self, repeat: &Loop) -> Result {
        repeat
            .carried
            .iter()
            .try_for_each(|carried| self.has_shape(carried.output, self.shape(carried.param)))?;
        let inits = repeat.counters.iter().map(|counter| (counter.sym, &counter.init));
        self.handed_over(inits.collect(), repeat.carried.iter().map(|carried| (carried.init, carried.param)))
    }

    pub(super) fn loop_results(&mut self, repeat: &Loop) -> Result {
        let nexts = repeat.counters.iter().map(|counter| (counter.sym, &counter.next));
        let params = repeat.carried.iter().map(|carried| carried.param);
        self.handed_over(nexts.collect(), repeat.body.results.iter().copied().zip(params))
    }

    /// Shows that each iteration's pieces lie in the tensors that the loop joins.
    pub(super) fn pieces_fit(&mut self, repeat: &Loop) -> Result {
        for (joined, piece) in repeat.pieces() {
            let mut shape = self.shape(joined.output).to_vec();
            let rows = &self.shape(piece)[joined.axis];
            let total = std::mem::replace(&mut shape[joined.axis], rows.clone());
            self.has_shape(piece, &shape)?;
            self.is_at_most(&Expr::ZERO, &joined.start)?;
            self.is_at_most(&(&joined.start + rows), &total)?;
        }
        Ok(())
    }

    /// Shows that while rows are left past those that are `done`, the loop goes on, and from no further than there.
    /// Its counters take the values that `step` gives.
    pub(super) fn joins_on(
        &mut self,
        repeat: &Loop,
        step: fn(&Counter) -> &Expr,
        done: impl Fn(&Joined, Value) -> Expr,
    ) -> Result {
        let counters = repeat.counters.iter().map(|counter| (counter.sym, step(counter))).collect();
        for (joined, piece) in repeat.pieces() {
            let done = done(joined, piece);
            let is_complete = &done - &self.shape(joined.output)[joined.axis];
            let [goes_on, start] = [&repeat.condition, &joined.start]
                .map(|expr| replaced(std::slice::from_ref(expr), &counters).remove(0));
            let claims = [goes_on, &done - start].map(|holds| exact::max(holds, &is_complete));
            self.require(claims, |_| format!("the pieces of {} leave no row out", joined.output))?;
        }
        Ok(())
    }

    /// Some symbols take new values, and the first tensor of each pair becomes the second.
    fn handed_over(
        &mut self,
        values: FxHashMap<Sym, &Expr>,
        mut pairs: impl Iterator<Item = (Value, Value)>,
    ) -> Result {
        let sizes: Vec<Expr> =
            values.iter().filter(|(sym, _)| !sym.signed).map(|(_, &size)| size.clone()).collect();
        self.are_sizes(&sizes)?;
        pairs.try_for_each(|(from, to)| self.has_shape(from, &replaced(self.shape(to), &values)))
    }
}
