//! Builds a loop from a function that builds its body, and finds which of its sizes and ranks change.

use olc_ir::graph::{Builder, Carried, Counter, Loop, Value};
use olc_ir::{Expr, Sym};

use super::axes::inserted;
use crate::values::flow::{Grain, Inside, Schema};
use crate::values::sequence::insert_row;
use crate::{Error, Item, Result, Typed};

/// What one iteration gives, where the state is only tensors.
pub struct Next {
    pub state: Vec<Value>,
    /// 1 to go on, and 0 to stop.
    pub go: Expr,
}

/// What one iteration gives.
pub struct Yield {
    /// 1 to go on, and 0 to stop.
    pub go: Expr,
    pub state: Vec<Item>,
    /// Each is stacked, along a new first axis, with those of the other iterations.
    pub scanned: Vec<Item>,
}

impl Yield {
    pub fn always(state: Vec<Item>, scanned: Vec<Item>) -> Self {
        Self { go: Expr::ONE, state, scanned }
    }
}

/// Runs `body` for each number below `trips`. See [`repeat`].
pub fn count(
    b: &mut Builder,
    trips: &Expr,
    state: Vec<Item>,
    body: impl FnMut(&mut Builder, &Expr, Vec<Item>) -> Result<Yield>,
) -> Result<Vec<Item>> {
    repeat(b, Some(trips), &Expr::ONE, state, body)
}

/// Like [`count`], for a recurrence on plain tensors. No step, or only one, needs no loop.
pub fn recur(
    b: &mut Builder,
    trips: &Expr,
    state: Vec<Value>,
    mut step: impl FnMut(&mut Builder, &Expr, &[Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    match trips.as_const() {
        Some(0) => Ok(state),
        Some(1) => step(b, &Expr::ZERO, &state),
        _ => recur_while(b, trips, state, |b, number, state| {
            Ok(Next { state: step(b, number, state)?, go: Expr::ONE })
        }),
    }
}

/// Like [`recur`], where each step also gives its [`Yield::go`].
pub fn recur_while(
    b: &mut Builder,
    trips: &Expr,
    state: Vec<Value>,
    mut step: impl FnMut(&mut Builder, &Expr, &[Value]) -> Result<Next>,
) -> Result<Vec<Value>> {
    let items = |b: &Builder, values: Vec<Value>| -> Vec<Item> {
        values.into_iter().map(|value| Item::Tensor(Typed { value, elem: b.dtype(value).into() })).collect()
    };
    let values =
        |items: Vec<Item>| items.iter().map(|item| Ok(item.tensor()?.value)).collect::<Result<Vec<_>>>();
    values(count(b, trips, items(b, state), |b, number, state| {
        let Next { state: next, go } = step(b, number, &values(state)?)?;
        Ok(Yield { go, state: items(b, next), scanned: Vec::new() })
    })?)
}

/// `history`, with `row` in place of what it has at `time` along `axis`.
pub fn record(b: &mut Builder, history: Value, axis: usize, time: &Expr, row: Value) -> Result<Value> {
    if b.shape(history)[axis] == 1 {
        return Ok(b.reshape(row, &b.shape(history))?);
    }
    Ok(b.update(history, &b.shape(row), |scope, history, index| {
        scope.store(history, &inserted(index, axis, time), Vec::new(), scope.read(row, index));
    })?)
}

/// Whether a size is known before the symbol `first` is.
pub fn is_outer(b: &Builder, size: &Expr, first: Sym) -> bool {
    size.symbols().iter().all(|sym| sym.id < first.id || b.graph.derived.contains_key(sym))
}

/// Runs `body` with the iteration's number and the state, at most `trips` times, while `go` and then
/// each [`Yield::go`] is 1. Returns the last state, and then the stacks of what was scanned.
///
/// The body is built with the first iteration's shapes, and again whenever more of them prove to change.
pub fn repeat(
    b: &mut Builder,
    trips: Option<&Expr>,
    go: &Expr,
    state: Vec<Item>,
    mut body: impl FnMut(&mut Builder, &Expr, Vec<Item>) -> Result<Yield>,
) -> Result<Vec<Item>> {
    let trips = trips.map(|trips| if b.is_nonnegative(trips) { trips.clone() } else { trips.at_least(0) });
    let mut schemas = state.iter().map(|init| Schema::of_state(b, init)).collect::<Result<Vec<_>>>()?;
    loop {
        let mut draft = Draft::new(b, &schemas);
        b.begin_region();
        let ending = draft.build(b, &mut schemas, &mut body);
        draft.repeat.body = b.end_region(Vec::new());
        if let Some(ending) = ending? {
            draft.start_from(b, &schemas, &state, &ending.results)?;
            return draft.finish(b, trips, go, &schemas, ending);
        }
    }
}

/// What a body gives, once it leaves the schemas of the state as they are.
struct Ending {
    go: Expr,
    /// The next value of each carrier.
    results: Vec<Value>,
    /// For each item of the state, the one form that it has after any iteration, if there is one.
    forms: Vec<Option<usize>>,
    scans: Vec<Scan>,
}

struct Scan {
    schema: Schema,
    carriers: Vec<Value>,
}

/// A tensor that a loop has filled, and the shape that it has as a stack.
struct Stacked {
    value: Value,
    shape: Vec<Expr>,
}

struct Draft {
    repeat: Loop,
    iteration: Sym,
    /// One for each carrier of the state, with a symbol of its own for each size that changes.
    params: Vec<Value>,
}

impl Draft {
    fn new(b: &mut Builder, schemas: &[Schema]) -> Self {
        let iteration = b.symbol(false);
        let mut params = Vec::new();
        for carrier in schemas.iter().flat_map(Schema::carriers) {
            let size = |size: Option<Expr>| size.unwrap_or_else(|| b.symbol(false).into());
            let shape = carrier.sizes.into_iter().map(size).collect();
            params.push(b.graph.add_value(carrier.elem.storage(), shape));
        }
        let counters = vec![Counter { sym: iteration, init: Expr::ZERO, next: Expr::from(iteration) + 1 }];
        let repeat = Loop { counters, ..Loop::default() };
        Self { repeat, iteration, params }
    }

    /// The symbol that a size of a parameter is, if the size changes.
    fn own_symbol(&self, b: &Builder, size: &Expr) -> Option<Sym> {
        size.as_sym().filter(|&sym| sym != self.iteration && !is_outer(b, size, self.iteration))
    }

    /// Builds the body into the open region. It is of no use if it had to widen `schemas`.
    fn build(
        &self,
        b: &mut Builder,
        schemas: &mut [Schema],
        body: impl FnOnce(&mut Builder, &Expr, Vec<Item>) -> Result<Yield>,
    ) -> Result<Option<Ending>> {
        let mut params = self.params.iter().copied();
        let state =
            schemas.iter().map(|schema| schema.unpack(b, &mut params, None)).collect::<Result<_>>()?;
        let mut step = body(b, &self.iteration.into(), state)?;
        let restricted = schemas.iter().zip(step.state).map(|(schema, next)| schema.restrict(b, next));
        step.state = restricted.collect::<Result<_>>()?;

        let mut inside = Inside::of_region(b);
        let sizes = self.params.iter().flat_map(|&param| b.shape(param));
        inside.symbols.extend(sizes.filter_map(|size| self.own_symbol(b, &size)).chain([self.iteration]));
        let before = schemas.to_vec();
        let mut numbers = Vec::new();
        for (schema, next) in schemas.iter_mut().zip(&step.state) {
            numbers.push(schema.admit(b, next, &inside)?);
            schema.forget_contents();
        }
        if schemas != before {
            return Ok(None);
        }

        let mut results = Vec::new();
        for ((schema, next), numbers) in schemas.iter().zip(&step.state).zip(&numbers) {
            results.extend(schema.pack(b, next, numbers)?);
        }
        let mut scans = Vec::new();
        for slice in &step.scanned {
            let mut schema = Schema::new(Grain::Ranks);
            let numbers = schema.admit(b, slice, &inside)?;
            schema.forget_contents();
            scans.push(Scan { carriers: schema.pack(b, slice, &numbers)?, schema });
        }
        let only = |numbers: &Vec<usize>| if let [only] = numbers[..] { Some(only) } else { None };
        Ok(Some(Ending { go: step.go, results, forms: numbers.iter().map(only).collect(), scans }))
    }

    /// Carries the state, from `inits` on.
    fn start_from(
        &mut self,
        b: &mut Builder,
        schemas: &[Schema],
        inits: &[Item],
        results: &[Value],
    ) -> Result<()> {
        let mut carriers = Vec::new();
        for (schema, init) in schemas.iter().zip(inits) {
            let numbers = schema.clone().admit(b, init, &Inside::default())?;
            carriers.extend(schema.pack(b, init, &numbers)?);
        }
        for ((init, param), &next) in carriers.into_iter().zip(self.params.clone()).zip(results) {
            self.carry(b, init, param, next);
        }
        Ok(())
    }

    fn finish(
        mut self,
        b: &mut Builder,
        trips: Option<Expr>,
        go: &Expr,
        schemas: &[Schema],
        ending: Ending,
    ) -> Result<Vec<Item>> {
        let last: Vec<Value> = self.repeat.carried.iter().map(|carried| carried.output).collect();
        let may_stop = *go != 1 || ending.go != 1;
        let count = trips.as_ref().filter(|_| !may_stop);
        let mut stacks = Vec::new();
        for scan in &ending.scans {
            let each = scan.carriers.iter().map(|&slice| self.scan(b, slice, count));
            stacks.push(each.collect::<Result<Vec<_>>>()?);
        }
        let mut conditions = Vec::from_iter(trips.as_ref().map(|trips| trips - 1 - self.iteration));
        if may_stop {
            let flag = b.symbol(false);
            self.repeat.counters.push(Counter { sym: flag, init: go.clone(), next: ending.go });
            conditions.push(Expr::from(flag) - 1);
        }
        let condition = conditions.into_iter().reduce(|a, b| a.at_most(b));
        self.repeat.condition = condition.ok_or_else(|| {
            Error::invalid("never ends: it has no trip count, and its condition is always true")
        })?;
        b.repeat(self.repeat);

        let runs = *go == 1 && trips.as_ref().is_none_or(|trips| b.is_nonnegative(&(trips - 1)));
        let mut last = last.into_iter();
        let mut outputs = Vec::new();
        for (schema, form) in schemas.iter().zip(ending.forms) {
            outputs.push(match (schema.unpack(b, &mut last, None)?, form) {
                (Item::Variants(variants), Some(form)) if runs => variants.cases[form].enter(b)?,
                (item, _) => item,
            });
        }
        let length = count.cloned().unwrap_or(self.iteration.into());
        for (scan, stacks) in ending.scans.iter().zip(stacks) {
            let stacks = stacks.iter().map(|stacked| Ok(b.reshape(stacked.value, &stacked.shape)?));
            let stacks = stacks.collect::<Result<_>>()?;
            outputs.push(scan.schema.unpack_stacks(b, stacks, &length)?);
        }
        Ok(outputs)
    }

    /// Carries a tensor, and returns its last value.
    fn carry(&mut self, b: &mut Builder, init: Value, param: Value, next: Value) -> Value {
        let [first, own, later] = [init, param, next].map(|value| b.shape(value));
        for ((size, init), next) in own.iter().zip(first).zip(later) {
            let counter = self.own_symbol(b, size).map(|sym| Counter { sym, init, next });
            self.repeat.counters.extend(counter);
        }
        let output = b.graph.add_value(b.dtype(param), own);
        self.repeat.carried.push(Carried { init, param, output });
        self.repeat.body.results.push(next);
        output
    }

    /// Carries a tensor of `shape` that starts as zeros of shape `first`, and that each iteration changes at its end.
    fn gather(
        &mut self,
        b: &mut Builder,
        like: Value,
        first: Vec<Expr>,
        shape: Vec<Expr>,
        change: impl FnOnce(&mut Builder, Value) -> Result<Value>,
    ) -> Result<Value> {
        let init = b.fill(b.dtype(like), &first, 0.0)?;
        let param = b.graph.add_value(b.dtype(like), shape);
        let results = std::mem::take(&mut self.repeat.body.results);
        b.resume_region(std::mem::take(&mut self.repeat.body));
        let next = change(b, param);
        self.repeat.body = b.end_region(results);
        Ok(self.carry(b, init, param, next?))
    }

    /// Stacks each iteration's `slice`, in a tensor that grows unless the `count` of iterations is known.
    fn scan(&mut self, b: &mut Builder, slice: Value, count: Option<&Expr>) -> Result<Stacked> {
        let sizes = b.shape(slice);
        if !sizes.iter().all(|size| is_outer(b, size, self.iteration)) {
            return self.scan_flat(b, slice);
        }
        let iteration = Expr::from(self.iteration);
        let first = inserted(&sizes, 0, count.unwrap_or(&Expr::ZERO));
        let shape = inserted(&sizes, 0, count.unwrap_or(&iteration));
        let value = self.gather(b, slice, first, shape.clone(), |b, stack| match count {
            Some(_) => record(b, stack, 0, &iteration, slice),
            None => insert_row(b, stack, slice, &iteration),
        })?;
        Ok(Stacked { value, shape })
    }

    /// Like [`Self::scan`], for a slice whose sizes are not known before the loop. They must not change.
    fn scan_flat(&mut self, b: &mut Builder, slice: Value) -> Result<Stacked> {
        let mut shape = vec![Expr::from(self.iteration)];
        let mut holds = Vec::new();
        for size in b.shape(slice) {
            if is_outer(b, &size, self.iteration) {
                shape.push(size);
                continue;
            }
            let sym = b.symbol(false);
            let gap = (&size - sym) * shape[0].at_most(1);
            holds.extend([-&gap, gap]);
            self.repeat.counters.push(Counter { sym, init: Expr::ZERO, next: size });
            shape.push(sym.into());
        }
        let length = b.symbol(false);
        let value = self.gather(b, slice, vec![Expr::ZERO], vec![length.into()], |b, earlier| {
            b.require(holds, |_| "has a scan output whose shape changes".into())?;
            let elements = b.reshape(slice, &[b.count(slice)])?;
            Ok(b.concat(&[earlier, elements], 0)?)
        })?;
        Ok(Stacked { value, shape })
    }
}
