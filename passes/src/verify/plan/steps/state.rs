//! The memory of a state, whose input and output the caller may give one buffer.
//!
//! The caller may also repeat a run that fails or asks for room. So until nothing can fail, that buffer may
//! only get a write that gives the same result when it is made twice, and of which nothing has seen the start.

use olc_ir::graph::{Compute, ScalarOp, Value};
use olc_ir::plan::{Buffer, Home, Plan, Space};
use olc_ir::{Atom, Expr};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::verify::Property::{Bounds, Coverage, Order};
use crate::verify::plan::claims::{Judge, Verdict, ensure, reject};
use crate::verify::prover::exact;

pub struct States {
    /// The homes that each state may lie in, by the position of its output.
    homes: FxHashMap<usize, Vec<Home>>,
    /// The state that each input is, by their positions.
    of_input: FxHashMap<usize, usize>,
    /// The states whose contents have been read.
    seen: FxHashSet<usize>,
    /// Whether a write has been made that a second run must not find.
    is_committed: bool,
}

impl States {
    pub fn new(plan: &Plan) -> Verdict<Self> {
        let pairs = plan.graph.state.iter().copied();
        let homes =
            pairs.clone().map(|(input, output)| (output, vec![Home::Input(input), Home::Output(output)]));
        let mut states = Self {
            homes: homes.collect(),
            of_input: pairs.collect(),
            seen: FxHashSet::default(),
            is_committed: false,
        };
        for (&buffer, state) in &plan.memory.extended {
            let homes =
                states.homes.get_mut(&state.output).filter(|homes| homes[0] == Home::Input(state.input));
            let Some(homes) = homes.filter(|homes| homes.len() == 2) else {
                reject!(Order, "{buffer} extends no state")
            };
            homes.push(super::homes::of(plan, buffer)?);
        }
        Ok(states)
    }

    fn of(&self, plan: &Plan, buffer: Buffer) -> Option<usize> {
        match plan.buffers[buffer].space {
            Space::Input(position) => self.of_input.get(&position).copied(),
            Space::Output(position) => self.homes.contains_key(&position).then_some(position),
            _ => plan.memory.extended.get(&buffer).map(|state| state.output),
        }
    }

    /// Every home that may be the memory of `buffer`, if it is a state's.
    pub fn homes(&self, plan: &Plan, buffer: Buffer) -> &[Home] {
        self.of(plan, buffer).map_or(&[], |state| &self.homes[&state])
    }

    pub fn read(&mut self, plan: &Plan, buffer: Buffer) {
        self.seen.extend(self.of(plan, buffer));
    }

    /// Notes a write that is not skipped where the buffer is shared.
    pub fn write(&mut self, plan: &Plan, buffer: Buffer, only_overwrites: bool) {
        if let Some(state) = self.of(plan, buffer) {
            let is_first = self.seen.insert(state);
            self.is_committed |= !(only_overwrites && is_first);
        }
    }

    pub fn may_fail(&self) -> Verdict {
        ensure!(
            !self.is_committed,
            Order,
            "a run can fail or ask for room after it has changed the caller's state"
        );
        Ok(())
    }
}

/// Claims that two shapes differ only in runs where `grows` is not zero.
fn differ_only_if(judge: &mut Judge, a: &[Expr], b: &[Expr], grows: &Expr) -> Verdict {
    ensure!(a.len() == b.len(), Shapes, "a state changes its rank");
    for excess in a.iter().zip(b).filter(|(a, b)| a != b).flat_map(|(a, b)| [a - b, b - a]) {
        judge.scoped(|judge| {
            judge.points.assume(excess - 1);
            judge.at_most(Bounds, "the sign that a state changes its size", &Expr::ONE, grows)
        })?;
    }
    Ok(())
}

/// Claims that `tensor`, if it lies in an extended state's buffer, fits the output in the runs that put it there.
pub fn fits_output(judge: &mut Judge, tensor: Value, buffer: Buffer) -> Verdict {
    let graph = &judge.plan.graph;
    let Some(state) = judge.plan.memory.extended.get(&buffer) else { return Ok(()) };
    let [own, output] = [tensor, graph.outputs[state.output].value].map(|tensor| &graph.values[tensor]);
    ensure!(own.dtype == output.dtype, Shapes, "a state changes its type");
    judge.nonnegative(Bounds, "the sign that a state grows", &state.grows)?;
    judge.is_row_major(tensor)?;
    differ_only_if(judge, &own.shape, &output.shape, if state.is_cut { &state.grows } else { &Expr::ZERO })
}

/// Claims that `map` would change nothing in the runs that skip it, which are those where its target lies on `source`.
pub fn is_idle_copy(judge: &mut Judge, map: &Compute, source: Value) -> Verdict {
    let plan = judge.plan;
    let [store] = &map.stores[..] else {
        reject!(Coverage, "it is skipped as a copy, but has several stores")
    };
    let [from, to] = [source, store.target].map(|tensor| &plan.graph.values[tensor].shape);
    let extended = |tensor: Value| plan.memory.extended.get(&plan.views[&tensor].buffer);
    let grows =
        extended(store.target).or(extended(source).filter(|state| state.is_cut)).map(|state| &state.grows);
    judge.is_row_major(source)?;
    judge.is_row_major(store.target)?;
    differ_only_if(judge, from, to, grows.unwrap_or(&Expr::ZERO))?;
    judge.scoped(|judge| {
        let point = judge.any_point(&map.extents);
        map.axes.iter().filter_map(|&axis| point[axis].as_axis()).for_each(|axis| judge.points.enter(axis));
        from.iter().zip(to).for_each(|(a, b)| judge.points.assume_equal(a, b));
        // An excess that is one symbol is put to zero outright, which spares the prover its quotients.
        let excesses: Vec<Expr> = from.iter().zip(to).map(|(a, b)| a - b).collect();
        let is_excess = |atom: &Atom| excesses.iter().any(|excess| excess.as_atom() == Some(atom));
        let place = |judge: &Judge, expr: &Expr| {
            exact::substitute(&judge.place(expr, &point), &mut |atom| is_excess(atom).then_some(Expr::ZERO))
        };
        let mut value = store.value;
        while let ScalarOp::When { guards, then, .. } = map.op(value) {
            guards
                .iter()
                .try_for_each(|guard| judge.nonnegative(Order, "a guard of a copy", &place(judge, guard)))?;
            value = *then;
        }
        match map.op(value) {
            ScalarOp::Read(read, index) if *read == source => {
                index.iter().zip(&store.index).try_for_each(|(a, b)| {
                    judge.equal(
                        Coverage,
                        "the position that a skipped copy reads",
                        &place(judge, a),
                        &place(judge, b),
                    )
                })
            }
            _ => reject!(Coverage, "it is skipped as a copy of {source}, which it is not"),
        }
    })
}
