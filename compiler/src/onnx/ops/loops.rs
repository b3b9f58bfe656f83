//! Builds a loop from a function that builds its body, and finds which of its sizes change.

use olc_ir::graph::{Builder, Carried, Counter, Loop, Value};
use olc_ir::{Atom, Expr};

use super::axes::inserted;
use super::sequence::{ALL_SYMBOLS, append, to_stack};
use crate::onnx::{Error, Item, Result, Sequence, Typed};

/// What one iteration gives.
pub(super) struct Step {
    /// 1 to go on, and 0 to stop.
    pub go: Expr,
    pub state: Vec<Item>,
    /// Each is stacked, along a new first axis, with those of the other iterations.
    pub scanned: Vec<Typed>,
}

impl Step {
    pub fn always(state: Vec<Item>, scanned: Vec<Typed>) -> Self {
        Self { go: Expr::ONE, state, scanned }
    }
}

/// Runs `body` for each number below `trips`. See [`repeat`].
pub(super) fn count(
    b: &mut Builder,
    trips: &Expr,
    state: Vec<Item>,
    body: impl FnMut(&mut Builder, &Expr, Vec<Item>) -> Result<Step>,
) -> Result<Vec<Item>> {
    repeat(b, Some(trips), &Expr::ONE, state, body)
}

/// Like [`count`], for a recurrence on plain tensors. No step, or only one, needs no loop.
pub(super) fn recur(
    b: &mut Builder,
    trips: &Expr,
    state: Vec<Value>,
    mut step: impl FnMut(&mut Builder, &Expr, &[Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    match trips.as_const() {
        Some(0) => Ok(state),
        Some(1) => step(b, &Expr::ZERO, &state),
        _ => recur_while(b, trips, state, |b, number, state| Ok((step(b, number, state)?, Expr::ONE))),
    }
}

/// Like [`recur`], where each step also gives its [`Step::go`].
pub(super) fn recur_while(
    b: &mut Builder,
    trips: &Expr,
    state: Vec<Value>,
    mut step: impl FnMut(&mut Builder, &Expr, &[Value]) -> Result<(Vec<Value>, Expr)>,
) -> Result<Vec<Value>> {
    let items = |b: &Builder, values: Vec<Value>| -> Vec<Item> {
        values.into_iter().map(|value| Item::Tensor(Typed { value, elem: b.dtype(value).into() })).collect()
    };
    let values =
        |items: Vec<Item>| items.iter().map(|item| Ok(item.tensor()?.value)).collect::<Result<Vec<_>>>();
    values(count(b, trips, items(b, state), |b, number, state| {
        let (next, go) = step(b, number, &values(state)?)?;
        Ok(Step { go, state: items(b, next), scanned: Vec::new() })
    })?)
}

/// `history`, with `row` in place of what it has at `time` along `axis`.
pub(super) fn record(b: &mut Builder, history: Value, axis: usize, time: &Expr, row: Value) -> Result<Value> {
    if b.shape(history)[axis] == 1 {
        return Ok(b.reshape(row, &b.shape(history))?);
    }
    Ok(b.update(history, &b.shape(row), |scope, history, index| {
        scope.store(history, &inserted(index, axis, time), Vec::new(), scope.read(row, index));
    })?)
}

/// The tensor that the loop carries for an item. Other items must stay as they are.
fn carrier(item: &Item) -> Option<Typed> {
    if let Item::Tensor(tensor) | Item::Sequence(Sequence::Stack(tensor)) = item {
        Some(*tensor)
    } else {
        None
    }
}

fn with_carrier(item: &Item, value: Value) -> Item {
    match item {
        Item::Tensor(tensor) => Item::Tensor(tensor.with(value)),
        Item::Sequence(Sequence::Stack(stack)) => Item::Sequence(Sequence::Stack(stack.with(value))),
        other => other.clone(),
    }
}

/// Whether a size uses only the symbols before the one numbered `first`.
pub(super) fn is_outer(size: &Expr, first: u32) -> bool {
    !size.any(&mut |atom| matches!(atom, Atom::Sym(sym) if sym.id >= first))
}

/// One item of the state.
struct Slot {
    init: Item,
    /// The axes whose sizes have been seen to change.
    varying: Vec<usize>,
}

impl Slot {
    fn param(&self, b: &mut Builder) -> Item {
        let Some(init) = carrier(&self.init) else { return self.init.clone() };
        let mut shape = b.shape(init.value);
        self.varying.iter().for_each(|&axis| shape[axis] = b.symbol(false).into());
        with_carrier(&self.init, b.graph.add_value(init.elem.storage(), shape))
    }

    /// Whether `next` can follow `param`. If a size changes for the first time it cannot, and that is noted.
    fn admits(&mut self, b: &Builder, param: &Item, next: &Item) -> Result<bool> {
        let changes = |from: String, to: String| {
            Err(Error::unsupported(format!("carries {from} that becomes {to}: olc needs one type and rank")))
        };
        if param.kind() != next.kind() {
            return changes(param.kind().into(), next.kind().into());
        }
        let (Some(param), Some(next)) = (carrier(param), carrier(next)) else { return Ok(param == next) };
        if (param.elem, b.rank(param.value)) != (next.elem, b.rank(next.value)) {
            let [from, to] =
                [param, next].map(|tensor| format!("{}{}", tensor.elem, b.describe(tensor.value)));
            return changes(from, to);
        }
        let (old, new) = (b.shape(param.value), b.shape(next.value));
        let changed: Vec<usize> =
            (0..old.len()).filter(|axis| old[*axis] != new[*axis] && !self.varying.contains(axis)).collect();
        self.varying.extend(&changed);
        Ok(changed.is_empty())
    }
}

/// Runs `body` with the iteration's number and the state, at most `trips` times, while `go` and then
/// each [`Step::go`] is 1. Returns the last state, and then the stacks of what was scanned.
///
/// The body is built with the first iteration's shapes, and again whenever more of them prove to change.
pub(super) fn repeat(
    b: &mut Builder,
    trips: Option<&Expr>,
    go: &Expr,
    state: Vec<Item>,
    mut body: impl FnMut(&mut Builder, &Expr, Vec<Item>) -> Result<Step>,
) -> Result<Vec<Item>> {
    let mut slots: Vec<Slot> = state.into_iter().map(|init| Slot { init, varying: Vec::new() }).collect();
    loop {
        let iteration = b.symbol(false);
        let params: Vec<Item> = slots.iter().map(|slot| slot.param(b)).collect();
        b.begin_region();
        let step = body(b, &iteration.into(), params.clone()).and_then(|mut step| {
            for (next, param) in step.state.iter_mut().zip(&params) {
                if let (Item::Sequence(next), Some(like)) = (next, carrier(param)) {
                    *next = Sequence::Stack(to_stack(b, next, &Sequence::Stack(like), ALL_SYMBOLS)?);
                }
            }
            Ok(step)
        });
        let region = b.end_region(Vec::new());
        let (step, mut is_stable) = (step?, true);
        for ((slot, param), next) in slots.iter_mut().zip(&params).zip(&step.state) {
            let admitted = slot.admits(b, param, next)?;
            if let (false, Item::Sequence(init @ Sequence::List(_)), Item::Sequence(next)) =
                (admitted, &mut slot.init, next)
            {
                *init = Sequence::Stack(to_stack(b, init, next, iteration.id)?);
            }
            is_stable &= admitted;
        }
        if is_stable {
            let counters =
                vec![Counter { sym: iteration, init: Expr::ZERO, next: Expr::from(iteration) + 1 }];
            let draft = Draft(Loop { counters, condition: Expr::ZERO, carried: Vec::new(), body: region });
            return draft.finish(b, trips, go, slots.iter().zip(&params), &step);
        }
    }
}

/// A loop whose body is built, and whose first counter is the iteration's number.
struct Draft(Loop);

impl Draft {
    fn finish<'a>(
        mut self,
        b: &mut Builder,
        trips: Option<&Expr>,
        go: &Expr,
        slots: impl Iterator<Item = (&'a Slot, &'a Item)>,
        step: &Step,
    ) -> Result<Vec<Item>> {
        let mut outputs = Vec::new();
        for ((slot, param), next) in slots.zip(&step.state) {
            outputs.push(match (carrier(&slot.init), carrier(param), carrier(next)) {
                (Some(init), Some(own), Some(next)) => with_carrier(
                    param,
                    self.carry(b, [init, own, next].map(|tensor| tensor.value), &slot.varying),
                ),
                _ => param.clone(),
            });
        }
        let trips =
            trips.map(|trips| if b.is_nonnegative(trips) { trips.clone() } else { trips.at_least(0) });
        let may_stop = *go != 1 || step.go != 1;
        for &slice in &step.scanned {
            outputs.push(Item::Tensor(slice.with(self.scan(
                b,
                slice.value,
                trips.as_ref().filter(|_| !may_stop),
            )?)));
        }
        let mut conditions = Vec::from_iter(trips.map(|trips| trips - 1 - self.0.counters[0].sym));
        if may_stop {
            let flag = b.symbol(false);
            self.0.counters.push(Counter { sym: flag, init: go.clone(), next: step.go.clone() });
            conditions.push(Expr::from(flag) - 1);
        }
        let condition = conditions.into_iter().reduce(|a, b| a.at_most(b));
        self.0.condition = condition.ok_or_else(|| {
            Error::invalid("never ends: it has no trip count, and its condition is always true")
        })?;
        b.repeat(self.0);
        Ok(outputs)
    }

    /// Carries a tensor whose parameter has a symbol of its own for each `varying` axis, and returns its last value.
    fn carry(&mut self, b: &mut Builder, [init, param, next]: [Value; 3], varying: &[usize]) -> Value {
        let [first, own, later] = [init, param, next].map(|value| b.shape(value));
        self.0.counters.extend(varying.iter().filter_map(|&axis| {
            Some(Counter { sym: own[axis].as_sym()?, init: first[axis].clone(), next: later[axis].clone() })
        }));
        let output = b.graph.add_value(b.dtype(param), own);
        self.0.carried.push(Carried { init, param, output });
        self.0.body.results.push(next);
        output
    }

    /// Stacks each iteration's `slice`: in place if the stack's shape is known before the loop, and else by growing it.
    fn scan(&mut self, b: &mut Builder, slice: Value, trips: Option<&Expr>) -> Result<Value> {
        let (iteration, dtype, sizes) = (self.0.counters[0].sym, b.dtype(slice), b.shape(slice));
        let varying: Vec<usize> =
            (1..=sizes.len()).filter(|axis| !is_outer(&sizes[axis - 1], iteration.id)).collect();
        let trips = trips.filter(|_| varying.is_empty());
        let mut first = inserted(&sizes, 0, trips.cloned().unwrap_or_default());
        let mut own = inserted(&sizes, 0, trips.cloned().unwrap_or(iteration.into()));
        varying.iter().for_each(|&axis| (first[axis], own[axis]) = (Expr::ZERO, b.symbol(false).into()));

        let (init, param) = (b.fill(dtype, &first, 0.0)?, b.graph.add_value(dtype, own));
        let results = std::mem::take(&mut self.0.body.results);
        b.resume_region(std::mem::take(&mut self.0.body));
        let next = match trips {
            Some(_) => record(b, param, 0, &iteration.into(), slice),
            None => append(b, param, slice),
        };
        self.0.body = b.end_region(results);
        Ok(self.carry(b, [init, param, next?], &varying))
    }
}
