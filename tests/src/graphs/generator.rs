//! Draws random graphs whose results do not depend on how their arithmetic is ordered or rounded.
//!
//! In an *exact* graph every float is a small whole number, so any operation may follow any other
//! and results must be equal. A *smooth* graph has only continuous operations on floats near 1, so
//! rounding errors stay small.

use fastrand::Rng;
use olc_ir::DType::{self, *};
use olc_ir::expr::flatten;
use olc_ir::graph::{BuildError, Port, Term, Value};
use olc_ir::{Atom, Expr, Number, Sym, Tensor};

use super::{Case, Sketch};

pub const DTYPES: [DType; 13] = [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64];
/// The largest float of an exact graph.
pub(super) const BOUND: f64 = 8.0;

pub(super) type Result<T = Value> = std::result::Result<T, BuildError>;
/// Makes a tensor from another, or refuses one that does not suit it.
pub(super) type Step = fn(&mut Generator, Value) -> Result;

/// What a graph mostly consists of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Movement,
    Reductions,
    Products,
    Convolutions,
    /// Longer chains over larger images, for Winograd's algorithm and for tiles that span layers.
    Networks,
    Attention,
    Control,
    Mixed,
}

impl Family {
    fn steps(self) -> Vec<Step> {
        use Generator as G;
        let maps: &[Step] = &[G::unary, G::binary, G::binary, G::select, G::cast];
        let views: &[Step] = &[G::reshape, G::transpose, G::slice, G::pad, G::expand, G::concat];
        let own: &[Step] = match self {
            Self::Movement => &[G::concat, G::concat, G::reshape, G::gather, G::scatter, G::scan, G::sort],
            Self::Reductions => &[G::reduce, G::reduce, G::softmax, G::layer_norm, G::recur].repeat(2),
            Self::Products => &[G::matmul as Step; 8],
            Self::Convolutions => &[G::convolve, G::convolve, G::convolve, G::pool].repeat(3),
            Self::Networks => {
                return vec![G::block, G::block, G::block, G::block, G::pool, G::unary, G::concat];
            }
            Self::Attention => {
                return vec![G::attend, G::attend, G::attend, G::binary, G::layer_norm, G::concat];
            }
            Self::Control => &[G::branch, G::repeat, G::truncate, G::scatter, G::reduce, G::matmul].repeat(2),
            Self::Mixed => {
                let all =
                    [Self::Movement, Self::Reductions, Self::Products, Self::Convolutions, Self::Control];
                return all.into_iter().flat_map(Self::steps).chain([G::attend as Step]).collect();
            }
        };
        [maps, views, own].concat()
    }

    /// The graph of `seed`, cut short after `limit` steps.
    pub fn case(self, seed: u64, limit: usize) -> Case {
        let mut rng = Rng::with_seed(seed << 8 | self as u64);
        let exact = match self {
            Self::Networks | Self::Attention => false,
            Self::Movement | Self::Control => rng.u8(..4) > 0,
            _ => rng.bool(),
        };
        let (length, cache_divisor) = (rng.usize(1..=9), rng.choice([1, 1, 8, 64]).unwrap());
        let mut generator = Generator {
            b: Sketch::default(),
            steps: self.steps(),
            pool: Vec::new(),
            open: Vec::new(),
            largest: Vec::new(),
            budget: if self == Self::Networks || rng.u8(..6) == 0 { 40_000 } else { 4_000 },
            tolerance: 0.0,
            depth: 0,
            exact,
            rng,
        };
        generator.start(self);
        generator.extend(length.min(limit));
        Case { cache_divisor, ..generator.finish() }
    }
}

pub(super) struct Generator {
    pub b: Sketch,
    pub rng: Rng,
    pub exact: bool,
    /// The tensors in scope, oldest first.
    pub pool: Vec<Value>,
    /// How many regions are open.
    pub depth: usize,
    /// The most elements that a tensor should have.
    pub budget: i64,
    steps: Vec<Step>,
    /// The sizes that the inputs decide.
    open: Vec<Sym>,
    /// An upper bound on each symbol that has one.
    largest: Vec<(Sym, i64)>,
    tolerance: f64,
}

pub(super) fn suits(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(BuildError("the step does not suit the tensor".into())) }
}

/// Brings a float of an exact graph back within [`BOUND`], in a way that still shows any error in it.
pub(super) fn settle(exact: bool, x: Term) -> Term {
    if exact && x.dtype().is_float() { x - (x * (0.5 / BOUND)).round_even() * (2.0 * BOUND) } else { x }
}

impl Generator {
    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())].clone()
    }

    pub fn one_in(&mut self, times: u8) -> bool {
        self.rng.u8(..times) == 0
    }

    pub fn axis(&mut self, x: Value) -> Result<usize> {
        suits(self.b.rank(x) > 0).map(|()| self.rng.usize(..self.b.rank(x)))
    }

    pub fn symbol(&mut self, largest: i64) -> Sym {
        let sym = self.b.symbol(false);
        self.limit(sym, largest);
        sym
    }

    pub fn limit(&mut self, sym: Sym, largest: i64) {
        self.largest.push((sym, largest));
    }

    /// About the most that a size can be.
    pub fn largest(&self, size: &Expr) -> i64 {
        let bound = |atom: &Atom| self.largest.iter().find(|(sym, _)| Atom::Sym(*sym) == *atom).map(|s| s.1);
        size.evaluate(&mut |atom| bound(atom).unwrap_or(4))
    }

    /// A size of at most `most`, which is often next to a multiple of a vector's length.
    pub fn size(&mut self, most: i64) -> Expr {
        let most = most.max(1);
        let open: Vec<Sym> =
            self.open.iter().copied().filter(|&sym| self.largest(&sym.into()) <= most).collect();
        match self.rng.u8(..60) {
            0 => 0.into(),
            1..20 if !open.is_empty() => self.pick(&open).into(),
            1..30 => self.rng.i64(1..=most.min(7)).into(),
            30..45 => (self.pick(&[4, 8, 16, 32, 48, 64, 128]) + self.pick(&[-1, 0, 0, 1])).min(most).into(),
            _ => self.rng.i64(1..=most).into(),
        }
    }

    /// A size that `others` can be multiplied by within the budget.
    pub fn size_beside(&mut self, others: &[Expr], most: i64) -> Expr {
        let taken: i64 = others.iter().map(|size| self.largest(size).max(1)).product();
        self.size((self.budget / taken).min(most))
    }

    pub fn dtype(&mut self) -> DType {
        if self.exact {
            return if self.one_in(3) { F32 } else { self.pick(&DTYPES) };
        }
        let (dtype, tolerance) = match self.rng.u8(..16) {
            0 => (F16, 2e-2),
            1 => (F64, 2e-4),
            _ => (F32, 2e-4),
        };
        self.tolerance = self.tolerance.max(tolerance);
        dtype
    }

    fn data(&mut self, dtype: DType, shape: &[usize], scale: f64) -> Tensor {
        let (rng, small) = (&mut self.rng.fork(), self.rng.bool());
        let number = || match dtype {
            Bool => Number(rng.u64(..2)),
            _ if dtype.is_float() && !self.exact => Number::from_float((2.0 * rng.f64() - 1.0) * scale),
            _ if dtype.is_float() => Number::from_float(rng.i64(-BOUND as i64..=BOUND as i64) as f64),
            _ if small => Number::from_int(rng.i64(-4..=4)),
            _ => Number(rng.u64(..)),
        };
        Tensor::from_numbers(dtype, shape, std::iter::repeat_with(number))
    }

    /// A new constant or input. The floats of a smooth graph reach up to `scale`.
    pub fn operand(&mut self, dtype: DType, shape: &[Expr], scale: f64) -> Result {
        let fixed: Option<Vec<usize>> = shape.iter().map(|size| Some(size.as_const()? as usize)).collect();
        if let Some(fixed) = fixed.filter(|_| !self.one_in(3)) {
            let data = self.data(dtype, &fixed, scale);
            return Ok(self.b.constant(data));
        }
        let x = self.fresh(dtype, shape)?;
        if scale == 1.0 || self.exact || !dtype.is_float() { Ok(x) } else { self.b.map(x, |x| x * scale) }
    }

    /// A new input, or one spread over `shape` if no input can have that.
    pub fn fresh(&mut self, dtype: DType, shape: &[Expr]) -> Result {
        let given =
            |size: &Expr| size.as_const().is_some() || self.open.iter().any(|&s| size.as_sym() == Some(s));
        if shape.iter().all(given) {
            return Ok(self.b.input(dtype, shape));
        }
        let table = self.b.input(dtype, &[37]);
        self.b.compute(shape, |scope, index| scope.read(table, &[flatten(index, shape).modulo(37)]))
    }

    /// An earlier tensor with the type of `x` and a shape that passes `test`.
    pub fn earlier(&mut self, x: Value, test: impl Fn(&[Expr]) -> bool) -> Option<Value> {
        let like = |&y: &Value| self.b.dtype(y) == self.b.dtype(x) && test(&self.b.shape(y));
        let found: Vec<Value> = self.pool.iter().copied().filter(like).collect();
        self.rng.choice(found)
    }

    fn start(&mut self, family: Family) {
        for _ in 0..self.pick(&[0, 0, 1, 2]) {
            let largest = self.pick(&[3, 9, 20, 70]);
            let sym = self.symbol(largest);
            self.b.input(U8, &[sym]);
            self.open.push(sym);
        }
        let limits = match family {
            Family::Networks => vec![3, 48, 40, 40],
            Family::Convolutions => {
                self.pick(&[&[3, 40, 70][..], &[3, 40, 20, 20], &[3, 40, 20, 20], &[2, 9, 6, 6, 9]]).into()
            }
            Family::Attention => self.pick(&[&[140, 70][..], &[3, 140, 70], &[3, 4, 70, 70]]).into(),
            _ => vec![self.pick(&[9, 40, 300]); self.pick(&[0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5])],
        };
        let (mut shape, mut order) = (vec![Expr::ONE; limits.len()], Vec::from_iter(0..limits.len()));
        self.rng.shuffle(&mut order);
        for axis in order {
            shape[axis] = self.size_beside(&shape, limits[axis]);
            if family == Family::Networks && axis > 0 && shape[axis].as_const().is_some_and(|size| size < 8) {
                shape[axis] = &shape[axis] + 8;
            }
        }
        let dtype = self.dtype();
        self.pool.push(self.b.input(dtype, &shape));
    }

    /// Adds `steps` tensors to the pool, and returns the last.
    pub fn extend(&mut self, steps: usize) -> Value {
        let wanted = self.pool.len() + steps;
        for _ in 0..20 * steps {
            let back = if self.one_in(5) { self.rng.usize(..self.pool.len()) } else { 0 };
            let (x, step) = (self.pool[self.pool.len() - 1 - back], self.rng.usize(..self.steps.len()));
            self.b.begin_region();
            let fits = |this: &Self, y: Value| {
                let shape = this.b.shape(y);
                let most: i64 = shape.iter().map(|size| this.largest(size).max(1)).product();
                most <= 3 * this.budget && shape.len() <= 6
            };
            match self.steps[step](self, x) {
                Ok(y) if fits(self, y) => {
                    self.b.merge_region();
                    self.pool.push(y);
                }
                _ => _ = self.b.end_region(Vec::new()),
            }
            if self.pool.len() == wanted {
                break;
            }
        }
        self.pool[self.pool.len() - 1]
    }

    fn finish(mut self) -> Case {
        let mut outputs = vec![self.pool[self.pool.len() - 1]];
        for _ in 0..self.pick(&[0, 0, 1, 3]) {
            outputs.extend(self.rng.choice(self.pool.iter().copied()));
        }
        let first = self.open.len();
        let alike = |&y: &Value| {
            (self.b.dtype(y), self.b.rank(y)) == (self.b.dtype(self.pool[0]), self.b.rank(self.pool[0]))
        };
        if let Some(output) = outputs.iter().position(alike).filter(|_| self.rng.bool()) {
            self.b.graph.state.push((first, output));
        }
        let runs = (0..if self.open.is_empty() { 1 } else { 4 }).map(|run| self.inputs(run)).collect();
        Case { tolerance: self.tolerance, ..self.b.case(&outputs, runs) }
    }

    /// Run 0 has the largest sizes, and run 1 sizes of 0, 1 and 2.
    fn inputs(&mut self, run: usize) -> Vec<Tensor> {
        let size = |&(sym, largest): &(Sym, i64)| {
            (Atom::Sym(sym), [largest, self.rng.i64(0..=2), self.rng.i64(1..=largest.max(1))][run.min(2)])
        };
        let sizes: Vec<(Atom, i64)> = self.largest[..self.open.len()].iter().map(size).collect();
        let ports = self.b.graph.inputs.clone();
        let input = |port: Port| {
            let given = &mut |atom: &Atom| sizes.iter().find(|(sym, _)| sym == atom).unwrap().1;
            let shape: Vec<usize> = port.shape.iter().map(|size| size.evaluate(given) as usize).collect();
            self.data(self.b.dtype(port.value), &shape, 1.0)
        };
        ports.into_iter().map(input).collect()
    }
}
