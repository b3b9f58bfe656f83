//! Emits the Fourier transform of a row of any length, which only the run may know.
//!
//! A power of two takes Stockham's passes, each of which goes from one array to another and leaves the
//! result in order. Any other length takes Bluestein's way: as `2nk = n² + k² - (k - n)²`, the transform
//! is a convolution between two products with a chirp, and two transforms of a power of two work that out.

use olc_ir::Expr;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Elem, Type, Value};
use olc_ir::plan::{FourierPlan, FourierRow};

use super::complex::{Complex, Planes, conjugate, deinterleave, interleave, multiply, root};
use super::{ahead, choose, each, element, locate, repeat_while};
use crate::generate::context::Context;

struct Transform {
    ty: Type,
    inverse: bool,
    length: Value,
    bins: Value,
    /// Whether the length is not a power of two.
    is_chirped: Value,
    /// The power of two that the passes work on.
    size: Value,
    /// The first half of the roots of unity of that order.
    roots: Planes,
    chirp: Planes,
    /// The spectrum of what the signal is convolved with, over `size`.
    filter: Planes,
    work: Work,
}

/// Pointers to the array that holds the data, and to the one that the next pass writes.
type Work = [Value; 2];

/// Fills the tables that all rows share.
pub fn emit_tables(cx: &mut Context, plan: &FourierPlan) {
    let transform = Transform::new(cx, plan);
    let b = &mut cx.code.b;
    transform.fill_roots(b);
    b.when(transform.is_chirped, |b| transform.fill_chirp_and_filter(b));
}

pub fn emit_row(cx: &mut Context, plan: &FourierPlan, row: &FourierRow) {
    let transform = Transform::new(cx, plan);
    let signal = locate(cx, row.signal, &(&row.number * &plan.length * &row.parts));
    let output = locate(cx, row.output, &(&row.number * &plan.bins * 2));
    let is_complex = cx.code.all_hold(&[&row.parts - 2]);
    let b = &mut cx.code.b;
    transform.read(b, signal, is_complex);
    let work = transform.passes(b, transform.work);
    let [result, _] = choose(b, transform.is_chirped, |b| transform.convolve(b, work), |_| work);
    transform.write(b, transform.planes(result), output);
}

impl Transform {
    fn new(cx: &mut Context, plan: &FourierPlan) -> Self {
        let [tables, work] = [plan.tables, plan.work].map(|buffer| locate(cx, buffer, &Expr::ZERO));
        let [length, bins, distance] = [&plan.length, &plan.bins, &plan.room].map(|size| cx.code.value(size));
        let span = cx.code.value(&(&plan.length + &plan.bins - 1));
        let ty =
            Type { elem: Elem::holding(work.format), lanes: cx.machine.lanes(work.format.bytes()) as u8 };
        let b = &mut cx.code.b;
        let below = b.binary_imm(Binary::Sub, length, 1);
        let other_bits = b.binary(Binary::And, length, below);
        let is_chirped = b.compare_imm(Cond::Ne, other_bits, 0);
        let round_up = |b: &mut Builder| {
            let least = b.index(2 * i64::from(ty.lanes));
            repeat_while(
                b,
                [least],
                |b, [size]| b.compare(Cond::Lt, size, span),
                |b, [size]| [b.add(size, size)],
            )
        };
        let [size] = choose(b, is_chirped, round_up, |_| [length]);
        let roots = Planes { first: tables, distance };
        let chirp = roots.next(b);
        let filter = chirp.next(b);
        let work = Planes { first: work, distance };
        let work = [work, work.next(b)].map(|planes| planes.first.address);
        Self { ty, inverse: plan.inverse, length, bins, is_chirped, size, roots, chirp, filter, work }
    }

    fn planes(&self, address: Value) -> Planes {
        Planes { first: Access { address, ..self.roots.first }, ..self.roots }
    }

    /// A root of unity that rotates the way of this transform.
    fn root(&self, b: &mut Builder, numerator: Value, denominator: Value) -> Complex {
        let root = root(b, numerator, denominator, self.ty.elem);
        if self.inverse { root } else { conjugate(b, root) }
    }

    /// Each vector of roots is the first one, rotated.
    fn fill_roots(&self, b: &mut Builder) {
        let lanes = self.ty.lanes;
        let [zero, second] = [0, lanes.into()].map(|index| b.index(index));
        each(b, zero, second, 1, |b, index| {
            let root = self.root(b, index, self.size);
            self.roots.store(b, index, root);
        });
        let first = self.roots.load(b, zero, lanes);
        let half = b.binary_imm(Binary::Shr, self.size, 1);
        each(b, second, half, lanes, |b, index| {
            let rotation = self.root(b, index, self.size).map(|part| b.splat(part, lanes));
            let roots = multiply(b, first, rotation);
            self.roots.store(b, index, roots);
        });
    }

    /// Point `n` of the chirp is `n²` half-turns over the length. Whole turns are dropped as integers, so
    /// the last point is as accurate as the first.
    fn fill_chirp_and_filter(&self, b: &mut Builder) {
        let zero = b.index(0);
        let taps = self.planes(self.work[0]);
        self.clear(b, taps, zero);
        let period = b.add(self.length, self.length);
        let last = b.binary_imm(Binary::Sub, self.size, 1);
        b.for_each(zero, self.length, &[zero], |b, n, square| {
            let point = self.root(b, square[0], period);
            self.chirp.store(b, n, point);
            let negative = b.sub(self.size, n);
            let negative = b.binary(Binary::And, negative, last);
            let is_bin = b.compare(Cond::Lt, n, self.bins);
            let positive = b.select(is_bin, n, negative);
            let tap = conjugate(b, point);
            [negative, positive].into_iter().for_each(|lag| taps.store(b, lag, tap));
            let twice = b.add(n, n);
            let step = b.binary_imm(Binary::Add, twice, 1);
            let next = b.add(square[0], step);
            let wrapped = b.sub(next, period);
            let fits = b.compare(Cond::Lt, next, period);
            vec![b.select(fits, next, wrapped)]
        });
        let [spectrum, _] = self.passes(b, self.work);
        let one = b.float(self.ty.with_lanes(1), 1.0);
        let size = b.convert(self.size, self.ty.elem);
        let scale = b.binary(Binary::Div, one, size);
        let scale = b.splat(scale, self.ty.lanes);
        each(b, zero, self.size, self.ty.lanes, |b, index| {
            let scaled = self.planes(spectrum).load(b, index, self.ty.lanes).map(|part| b.mul(part, scale));
            self.filter.store(b, index, scaled);
        });
    }

    /// Zeroes an array from `start` to the size, and up to a vector more.
    fn clear(&self, b: &mut Builder, array: Planes, start: Value) {
        let zero = b.float(self.ty, 0.0);
        each(b, start, self.size, self.ty.lanes, |b, index| array.store(b, index, [zero; 2]));
    }

    /// Runs `body` with an index and a number of lanes: for whole vectors below `end`, and then for the rest.
    fn sweep(&self, b: &mut Builder, end: Value, body: impl Fn(&mut Builder, Value, u8)) {
        let lanes = self.ty.lanes;
        let zero = b.index(0);
        let whole = b.binary_imm(Binary::And, end, -i64::from(lanes));
        each(b, zero, whole, lanes, |b, index| body(b, index, lanes));
        each(b, whole, end, 1, |b, index| body(b, index, 1));
    }

    fn times_chirp(&self, b: &mut Builder, x: Complex, index: Value) -> Complex {
        let chirp = self.chirp.load(b, index, b.ty(x[0]).lanes);
        multiply(b, x, chirp)
    }

    fn read(&self, b: &mut Builder, signal: Access, is_complex: Value) {
        let data = self.planes(self.work[0]);
        self.sweep(b, self.length, |b, index, lanes| {
            let complex = |b: &mut Builder| {
                let pairs = pairs_at(b, signal, index, lanes).map(|access| b.load(access, lanes));
                deinterleave(b, pairs)
            };
            let x = choose(b, is_complex, complex, |b| {
                let samples = element(b, signal, index);
                [b.load(samples, lanes), b.float(self.ty.with_lanes(lanes), 0.0)]
            });
            let x = choose(b, self.is_chirped, |b| self.times_chirp(b, x, index), |_| x);
            data.store(b, index, x);
        });
        self.clear(b, data, self.length);
    }

    /// From a spectrum to the conjugate of its signal's convolution with the filter. Conjugates make the
    /// same passes run backwards.
    fn convolve(&self, b: &mut Builder, work: Work) -> Work {
        let data = self.planes(work[0]);
        let zero = b.index(0);
        each(b, zero, self.size, self.ty.lanes, |b, index| {
            let [x, filter] = [data, self.filter].map(|array| array.load(b, index, self.ty.lanes));
            let product = multiply(b, x, filter);
            let product = conjugate(b, product);
            data.store(b, index, product);
        });
        self.passes(b, work)
    }

    fn write(&self, b: &mut Builder, result: Planes, output: Access) {
        self.sweep(b, self.bins, |b, index, lanes| {
            let y = result.load(b, index, lanes);
            let unchirp = |b: &mut Builder| {
                let y = conjugate(b, y);
                self.times_chirp(b, y, index)
            };
            let y = choose(b, self.is_chirped, unchirp, |_| y);
            for (access, pairs) in pairs_at(b, output, index, lanes).into_iter().zip(interleave(b, y, 1)) {
                b.store(access, pairs);
            }
        });
    }

    /// Transforms the first array. A pass has a run of neighbours that share a root, which starts as 1 and doubles.
    fn passes(&self, b: &mut Builder, work: Work) -> Work {
        let lanes = self.ty.lanes;
        let with_vectors = |b: &mut Builder| {
            let runs = (0..lanes.ilog2()).map(|power| 1 << power);
            let work = runs.fold(work, |work, run| self.pass_within_vectors(b, work, run));
            self.passes_from(b, work, lanes)
        };
        let is_short = b.compare_imm(Cond::Lt, self.size, 2 * i64::from(lanes));
        choose(b, is_short, |b| self.passes_from(b, work, 1), with_vectors)
    }

    /// The sum of two numbers half the size apart, and their difference times `root`.
    fn butterfly(&self, b: &mut Builder, from: Planes, index: Value, root: Complex) -> [Complex; 2] {
        let half = b.binary_imm(Binary::Shr, self.size, 1);
        let [x, y] = [from, from.skip(b, half)].map(|array| array.load(b, index, b.ty(root[0]).lanes));
        let sum = [0, 1].map(|part| b.add(x[part], y[part]));
        let difference = [0, 1].map(|part| b.sub(x[part], y[part]));
        [sum, multiply(b, difference, root)]
    }

    /// A pass whose runs are shorter than a vector, so that shuffles put them in place.
    fn pass_within_vectors(&self, b: &mut Builder, [from, to]: Work, run: u8) -> Work {
        let lanes = self.ty.lanes;
        let [zero, vector] = [0, lanes.into()].map(|index| b.index(index));
        let half = b.binary_imm(Binary::Shr, self.size, 1);
        each(b, zero, half, lanes, |b, index| {
            let mut roots = self.roots.load(b, index, lanes);
            if run > 1 {
                roots = roots.map(|part| b.shuffle(part, part, (0..lanes).map(|lane| lane / run * run)));
            }
            let [sum, difference] = self.butterfly(b, self.planes(from), index, roots);
            let [reals, imaginaries] = [0, 1].map(|part| interleave(b, [sum[part], difference[part]], run));
            let place = b.add(index, index);
            self.planes(to).store(b, place, [reals[0], imaginaries[0]]);
            self.planes(to).skip(b, vector).store(b, place, [reals[1], imaginaries[1]]);
        });
        [to, from]
    }

    /// The passes whose runs are whole vectors of `lanes`.
    fn passes_from(&self, b: &mut Builder, [from, to]: Work, lanes: u8) -> Work {
        let [zero, first] = [0, lanes.into()].map(|index| b.index(index));
        let half = b.binary_imm(Binary::Shr, self.size, 1);
        let unfinished = |b: &mut Builder, [.., run]: [Value; 3]| b.compare(Cond::Lt, run, self.size);
        let [from, to, _] = repeat_while(b, [from, to, first], unfinished, |b, [from, to, run]| {
            let high_bits = b.sub(zero, run);
            each(b, zero, half, lanes, |b, index| {
                let start = b.binary(Binary::And, index, high_bits);
                let root = self.roots.broadcast(b, start, lanes);
                let [sum, difference] = self.butterfly(b, self.planes(from), index, root);
                let place = b.add(index, start);
                self.planes(to).store(b, place, sum);
                self.planes(to).skip(b, run).store(b, place, difference);
            });
            [to, from, b.add(run, run)]
        });
        [from, to]
    }
}

/// The two vectors that hold `lanes` numbers from `index` on, in an array of pairs of parts.
fn pairs_at(b: &mut Builder, array: Access, index: Value, lanes: u8) -> [Access; 2] {
    let place = b.add(index, index);
    let first = element(b, array, place);
    [first, ahead(first, lanes.into())]
}
