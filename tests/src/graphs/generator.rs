//! Draws random graphs whose results do not depend on how their arithmetic is ordered or rounded.
//!
//! In an *exact* graph every float is a small whole number, so any operation may follow any other
//! and results must be equal. A *smooth* graph has only continuous operations on floats near 1, so
//! rounding errors stay small.

use std::collections::HashMap;

use fastrand::Rng;
use olc_ir::DType::{self, *};
use olc_ir::expr::flatten;
use olc_ir::graph::{BuildError, Port, Term, Value};
use olc_ir::{Atom, Expr, Number, SizeRange, Sym, Tensor};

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
    /// Mostly views, over many open sizes, so that strides are negative, zero or known only in the run.
    Strides,
    /// Products and convolutions of bytes with zero points, each operand behind views.
    Quantised,
    /// Batches of short rows, with caches so small that a few rows make a block.
    Rows,
    /// Images of small integers with a few channels, for narrow lanes and for shuffles.
    Pixels,
}

impl Family {
    fn steps(self) -> Vec<Step> {
        use Generator as G;
        let maps: &[Step] = &[G::unary, G::binary, G::binary, G::select, G::cast];
        let views: &[Step] = &[G::reshape, G::transpose, G::slice, G::pad, G::expand, G::concat, G::disguise];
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
            Self::Strides => {
                &[G::disguise, G::transpose, G::skip, G::binary, G::binary, G::reduce, G::matmul]
            }
            Self::Quantised => {
                let layers: &[Step] = &[G::requantised_matmul, G::requantised_convolution];
                return [&layers.repeat(6), views].concat();
            }
            Self::Rows => {
                let layers: &[Step] = &[G::matmul, G::matmul, G::softmax, G::layer_norm, G::unary];
                let others: &[Step] =
                    &[G::reduce, G::concat, G::gather, G::scatter, G::scan, G::sort, G::repeat];
                return [&layers.repeat(5), maps, others, &[G::slice, G::pad, G::reshape, G::transpose]]
                    .concat();
            }
            Self::Pixels => {
                let formulas: &[Step] = &[G::stencil, G::stencil, G::window, G::blend, G::blend, G::resample];
                let moves: &[Step] = &[
                    G::mix_channels,
                    G::repeat_columns,
                    G::halve_columns,
                    G::transpose,
                    G::disguise,
                    G::slice,
                ];
                return [formulas, formulas, moves, &[G::cast, G::binary, G::look_up_bytes]].concat();
            }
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
        self.draw(seed, limit, false)
    }

    /// Like [`Self::case`], with a range for each open size.
    pub fn ranged_case(self, seed: u64, limit: usize) -> Case {
        self.draw(seed, limit, true)
    }

    fn draw(self, seed: u64, limit: usize, has_ranges: bool) -> Case {
        let mut rng = Rng::with_seed(seed << 8 | self as u64);
        let exact = match self {
            Self::Networks | Self::Attention => false,
            Self::Quantised | Self::Pixels => true,
            Self::Movement | Self::Control | Self::Strides => rng.u8(..4) > 0,
            _ => rng.bool(),
        };
        let length = rng.usize(1..=9);
        let divisors = if self == Self::Rows { [256, 512, 1024, 2048] } else { [1, 1, 8, 64] };
        let cache_divisor = rng.choice(divisors).unwrap();
        let mut generator = Generator {
            b: Sketch::default(),
            steps: self.steps(),
            pool: Vec::new(),
            open: Vec::new(),
            twins: Vec::new(),
            largest: Vec::new(),
            budget: if self == Self::Networks || rng.u8(..6) == 0 { 40_000 } else { 4_000 },
            tolerance: 0.0,
            depth: 0,
            has_ranges,
            exact,
            rng,
        };
        generator.start(self);
        generator.extend(length.min(limit));
        let task_divisor = if seed % 3 == 2 { 1000 } else { 1 };
        let mut case = Case { cache_divisor, task_divisor, fits_bfloat: exact, ..generator.finish() };
        if self == Self::Rows {
            // A model with a state has no blocks.
            case.graph.state.clear();
        }
        case
    }
}

/// An open size that in each run is either 1 or equal to another, so that the run decides a broadcast.
#[derive(Clone, Copy)]
struct Twin {
    sym: Sym,
    of: Sym,
}

/// How the open sizes of a run are drawn.
#[derive(Clone, Copy)]
enum Sizes {
    Largest,
    /// 0, 1 or 2.
    Tiny,
    /// Each is 1 or its largest, and now and then 0.
    Uneven,
    Any,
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
    twins: Vec<Twin>,
    has_ranges: bool,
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
            draw if usize::from(draw) < 16 + 4 * open.len() && !open.is_empty() => self.pick(&open).into(),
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

    /// `size`, or another that the run may have to broadcast it with.
    pub fn twin(&mut self, size: &Expr) -> Expr {
        let other = |twin: &Twin| match size.as_sym()? {
            sym if sym == twin.sym => Some(twin.of),
            sym => (sym == twin.of).then_some(twin.sym),
        };
        let other = self.twins.iter().find_map(other);
        other.filter(|_| self.rng.bool()).map_or(size.clone(), Expr::from)
    }

    /// A number up to `mask` that only the inputs' contents decide.
    pub fn decided(&mut self, mask: i64) -> Result<Expr> {
        let number = self.b.input(I64, &[1]);
        let number = self.b.map(number, |n| n & mask)?;
        let size = self.b.sizes(number)?.remove(0);
        size.as_sym().into_iter().for_each(|sym| self.limit(sym, mask));
        Ok(size)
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
        let rng = &mut self.rng.fork();
        let small = self.rng.bool();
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

    /// A size that an input of its own decides.
    fn open_size(&mut self, least: i64, largest: i64) -> Sym {
        let mut sym = self.b.symbol(false);
        if self.has_ranges {
            sym.range = SizeRange::around(least, largest);
        }
        self.limit(sym, largest);
        self.b.input(U8, &[sym]);
        self.open.push(sym);
        sym
    }

    fn start(&mut self, family: Family) {
        let counts: &[u8] = match family {
            Family::Strides => &[2, 3, 4, 6],
            Family::Rows | Family::Pixels => &[0],
            _ => &[0, 0, 0, 1, 2, 3, 5],
        };
        for _ in 0..self.pick(counts).max(self.has_ranges.into()) {
            let largest = self.pick(&[3, 9, 20, 70]);
            let least = if self.has_ranges { self.pick(&[0, 1, 1, 2, largest - 1]) } else { 0 };
            let of = self.open_size(least, largest);
            if self.one_in(3) {
                let sym = self.open_size(least.min(1), largest);
                self.twins.push(Twin { sym, of });
            }
        }
        if family == Family::Rows {
            let rows =
                if self.one_in(4) { self.rng.i64(200..400).into() } else { self.open_size(0, 150).into() };
            let mut shape: Vec<Expr> = vec![rows];
            shape.extend((0..self.pick(&[1, 1, 1, 2])).map(|_| Expr::from(self.rng.i64(1..=9))));
            let dtype = self.dtype();
            return self.pool.push(self.b.input(dtype, &shape));
        }
        if family == Family::Pixels {
            // Long rows have loops of their own.
            let widest = if self.one_in(6) { 900 } else { 150 };
            let mut side = |most| {
                if self.one_in(3) { self.open_size(0, most).into() } else { self.rng.i64(1..=most).into() }
            };
            let sizes = [side(6), side(widest)];
            let image = self.image(sizes);
            return self.pool.push(image);
        }
        let limits = match family {
            Family::Strides => vec![70; self.pick(&[1, 2, 2, 3, 3, 4])],
            Family::Quantised => self.pick(&[&[20, 70][..], &[3, 20, 40], &[2, 24, 9, 9]]).into(),
            Family::Networks => vec![3, 48, 40, 40],
            Family::Convolutions => {
                self.pick(&[&[3, 40, 70][..], &[3, 40, 20, 20], &[3, 40, 20, 20], &[2, 9, 6, 6, 9]]).into()
            }
            Family::Attention => self.pick(&[&[140, 70][..], &[3, 140, 70], &[3, 4, 70, 70]]).into(),
            _ => vec![self.pick(&[9, 40, 300]); self.pick(&[0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5])],
        };
        let mut shape = vec![Expr::ONE; limits.len()];
        let mut order = Vec::from_iter(0..limits.len());
        self.rng.shuffle(&mut order);
        for axis in order {
            shape[axis] = self.size_beside(&shape, limits[axis]);
            let summed = matches!(family, Family::Networks | Family::Quantised) && axis > 0;
            if summed && shape[axis].as_const().is_some_and(|size| size < 8) {
                shape[axis] = &shape[axis] + 8;
            }
        }
        let dtype = if family == Family::Quantised { self.pick(&[U8, U8, I8]) } else { self.dtype() };
        self.pool.push(self.b.input(dtype, &shape));
    }

    /// Adds `steps` tensors to the pool, and returns the last.
    pub fn extend(&mut self, steps: usize) -> Value {
        let wanted = self.pool.len() + steps;
        for _ in 0..20 * steps {
            let back = if self.one_in(5) { self.rng.usize(..self.pool.len()) } else { 0 };
            let x = self.pool[self.pool.len() - 1 - back];
            let step = self.rng.usize(..self.steps.len());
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
        let kinds = [Sizes::Largest, Sizes::Tiny, Sizes::Uneven, Sizes::Any, Sizes::Any];
        let kinds = if self.open.is_empty() { &kinds[..1] } else { &kinds };
        let runs = kinds.iter().map(|&kind| self.inputs(kind)).collect();
        Case { tolerance: self.tolerance, ..self.b.case(&outputs, runs) }
    }

    fn open_sizes(&mut self, kind: Sizes) -> HashMap<Sym, i64> {
        let mut sizes = HashMap::new();
        for sym in self.open.clone() {
            let largest = self.largest(&sym.into());
            let twin = self.twins.iter().find(|twin| twin.sym == sym);
            let size = match (twin.map(|twin| sizes[&twin.of]), kind) {
                (Some(other), Sizes::Largest) => other,
                (Some(other), _) => self.pick(&[1, other]),
                (None, Sizes::Largest) => largest,
                (None, Sizes::Tiny) => self.rng.i64(0..=2),
                (None, Sizes::Uneven) => self.pick(&[0, 1, 1, 1, largest, largest, largest, largest]),
                (None, Sizes::Any) => self.rng.i64(1..=largest),
            };
            sizes.insert(sym, sym.range.nearest(size));
        }
        sizes
    }

    fn inputs(&mut self, kind: Sizes) -> Vec<Tensor> {
        let sizes = self.open_sizes(kind);
        let ports = self.b.graph.inputs.clone();
        let input = |port: Port| {
            let given = &mut |atom: &Atom| sizes[&Expr::from(atom.clone()).as_sym().unwrap()];
            let shape: Vec<usize> = port.shape.iter().map(|size| size.evaluate(given) as usize).collect();
            self.data(self.b.dtype(port.value), &shape, 1.0)
        };
        ports.into_iter().map(input).collect()
    }
}
