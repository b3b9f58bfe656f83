//! Random steps that branch, loop, or take a size from data.

use olc_ir::DType::*;
use olc_ir::Expr;
use olc_ir::graph::{Carried, Counter, Loop, Region, Value};

use super::generator::{Generator, Result, suits};

impl Generator {
    pub fn truncate(&mut self, x: Value) -> Result {
        let axis = self.axis(x)?;
        let mask = self.pick(&[3, 31]);
        let length = self.decided(mask)?.at_most(&self.b.shape(x)[axis]);
        self.b.slice(x, axis, &Expr::ZERO, &length)
    }

    /// A region that starts from `starts`, and has a result with the type and rank of each.
    fn region(&mut self, starts: &[Value]) -> Region {
        let outer = self.pool.len();
        self.depth += 1;
        self.b.begin_region();
        self.pool.extend(starts);
        let steps = self.rng.usize(..4);
        self.extend(steps);
        let result = |&start: &Value| {
            let like =
                |&&y: &&Value| (self.b.dtype(y), self.b.rank(y)) == (self.b.dtype(start), self.b.rank(start));
            let found: Vec<Value> = self.pool.iter().filter(like).copied().collect();
            if self.one_in(3) { self.pick(&found) } else { found[found.len() - 1] }
        };
        let results = starts.iter().map(result).collect();
        self.pool.truncate(outer);
        self.depth -= 1;
        self.b.end_region(results)
    }

    /// `x`, and sometimes another tensor.
    fn starts(&mut self, x: Value) -> Result<Vec<Value>> {
        suits(self.depth < 2)?;
        Ok(self
            .rng
            .choice(self.pool.iter().copied())
            .filter(|_| self.rng.bool())
            .into_iter()
            .chain([x])
            .collect())
    }

    /// One of `results`, or two of them joined end to end.
    fn merge(&mut self, results: &[Value]) -> Result {
        if results.len() == 1 || self.rng.bool() {
            return Ok(self.pick(results));
        }
        let mut parts = Vec::new();
        for &result in results {
            let count = self.b.count(result);
            let flat = self.b.reshape(result, &[count])?;
            parts.push(self.convert(flat, self.b.dtype(results[0]))?);
        }
        self.b.concat(&parts, 0)
    }

    pub fn branch(&mut self, x: Value) -> Result {
        let starts = self.starts(x)?;
        let cond = self.b.input(Bool, &[1]);
        let branches = [(); 2].map(|()| self.region(&starts));
        let results = branches.each_ref().map(|branch| branch.results.clone());
        let outputs = self.b.branch(cond, branches)?;
        for (position, &output) in outputs.iter().enumerate() {
            for (axis, size) in self.b.shape(output).iter().enumerate() {
                let [a, b] = [0, 1].map(|side| self.largest(&self.b.shape(results[side][position])[axis]));
                size.as_sym().into_iter().for_each(|sym| self.limit(sym, a.max(b)));
            }
        }
        self.merge(&outputs)
    }

    pub fn repeat(&mut self, x: Value) -> Result {
        let inits = self.starts(x)?;
        let trips = if self.rng.bool() { self.decided(3)? } else { self.size(3) };
        let iteration = self.symbol(3);
        let mut counters =
            vec![Counter { sym: iteration, init: Expr::ZERO, next: Expr::from(iteration) + 1 }];
        let mut carried = Vec::new();
        for &init in &inits {
            let mut shape = self.b.shape(init);
            for size in &mut shape {
                if self.one_in(3) {
                    *size = self.symbol(2 * self.largest(size)).into();
                }
            }
            let [param, output] = [(); 2].map(|()| {
                let dtype = self.b.dtype(init);
                self.b.graph.add_value(dtype, shape.clone())
            });
            carried.push(Carried { init, param, output });
        }
        let mut body = self.region(&carried.iter().map(|carried| carried.param).collect::<Vec<_>>());
        let mut results = std::mem::take(&mut body.results);
        self.b.resume_region(body);
        for (carried, next) in carried.iter().zip(&mut results) {
            let first = self.b.shape(carried.init);
            let mut shape = self.b.shape(carried.param);
            for ((size, init), own) in shape.iter_mut().zip(first).zip(self.b.shape(*next)) {
                if let Some(sym) = size.as_sym().filter(|_| *size != init) {
                    let most = self.largest(size);
                    *size = if self.largest(&own) <= most && own != *size {
                        own
                    } else {
                        (own + 1).at_most(most)
                    };
                    counters.push(Counter { sym, init, next: size.clone() });
                }
            }
            *next = self.resize(*next, &shape);
        }
        let body = self.b.end_region(results);
        let outputs = carried.iter().map(|c| c.output).collect::<Vec<_>>();
        self.b.repeat(Loop { counters, condition: trips - 1 - iteration, carried, body, ..Loop::default() });
        self.merge(&outputs)
    }

    /// `x` cut or padded to `shape`.
    fn resize(&mut self, x: Value, shape: &[Expr]) -> Value {
        if self.b.shape(x) == shape {
            return x;
        }
        let resized =
            self.b.compute(shape, |scope, at| scope.when(scope.inside(x, at), scope.read(x, at), 1));
        resized.expect("a loop's sizes are valid")
    }
}
