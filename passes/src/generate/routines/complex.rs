//! Complex numbers, one or a vector of them, and arrays that hold their two parts apart.

use std::f64::consts::FRAC_PI_2;

use olc_ir::kernel::{Access, Binary, Builder, Elem, Op, Type, Unary, Value};

use super::element;

/// The real part and the imaginary part.
pub type Complex = [Value; 2];

pub fn multiply(b: &mut Builder, x: Complex, y: Complex) -> Complex {
    let [reals, imaginaries] = [0, 1].map(|part| b.mul(x[part], y[part]));
    let cross = b.mul(x[0], y[1]);
    [b.sub(reals, imaginaries), b.fma(x[1], y[0], cross)]
}

pub fn conjugate(b: &mut Builder, [real, imaginary]: Complex) -> Complex {
    [real, b.unary(Unary::Neg, imaginary)]
}

/// The point of the unit circle at `numerator / denominator` of a turn, rounded to `elem`. Both are `I64`s
/// that are not negative. Quarter turns are exact.
pub fn root(b: &mut Builder, numerator: Value, denominator: Value, elem: Elem) -> Complex {
    let [half, one, two, quarter_turn] = [0.5, 1.0, 2.0, FRAC_PI_2].map(|value| b.float(Type::F64, value));
    let numerator = b.binary_imm(Binary::Shl, numerator, 2);
    let [numerator, denominator] = [numerator, denominator].map(|n| b.convert(n, Elem::F64));
    let quarters = b.binary(Binary::Div, numerator, denominator);
    let raised = b.add(quarters, half);
    let quadrant = b.convert(raised, Elem::I64);
    let whole = b.convert(quadrant, Elem::F64);
    let rest = b.sub(quarters, whole);
    let angle = b.mul(rest, quarter_turn);

    // Within an eighth of a turn, so many terms of each Taylor series reach the type's precision.
    let terms = if elem == Elem::F64 { 9 } else { 6 };
    let square = b.mul(angle, angle);
    let [cosine, sine_over_angle] = [0, 1].map(|odd| {
        let coefficient = |b: &mut Builder, term: i32| {
            let factorial: f64 = (1..=2 * term + odd).map(f64::from).product();
            b.float(Type::F64, (-1.0_f64).powi(term) / factorial)
        };
        let last = coefficient(b, terms - 1);
        (0..terms - 1).rev().fold(last, |sum, term| {
            let coefficient = coefficient(b, term);
            b.fma(sum, square, coefficient)
        })
    });
    let sine = b.mul(sine_over_angle, angle);

    // The powers of i are |q - 2| - 1 and 1 - |q - 1|, which needs no branch.
    let quadrant = b.binary_imm(Binary::And, quadrant, 3);
    let quadrant = b.convert(quadrant, Elem::F64);
    let [from_two, from_one] = [two, one].map(|centre| {
        let difference = b.sub(quadrant, centre);
        b.unary(Unary::Abs, difference)
    });
    let axis = [b.sub(from_two, one), b.sub(one, from_one)];
    multiply(b, [cosine, sine], axis).map(|part| b.convert(part, elem))
}

/// The lanes of two vectors, taken from each in turn in runs of `run`.
pub fn interleave(b: &mut Builder, [x, y]: [Value; 2], run: u8) -> [Value; 2] {
    let lanes = b.ty(x).lanes;
    if lanes == 1 {
        return [x, y];
    }
    let pick = |place: u8| place / run % 2 * lanes + place / run / 2 * run + place % run;
    [0, lanes].map(|first| b.shuffle(x, y, (first..first + lanes).map(pick)))
}

/// The even lanes and the odd lanes of two vectors.
pub fn deinterleave(b: &mut Builder, [x, y]: [Value; 2]) -> [Value; 2] {
    let lanes = b.ty(x).lanes;
    if lanes == 1 {
        return [x, y];
    }
    [0, 1].map(|odd| b.shuffle(x, y, (0..lanes).map(|lane| 2 * lane + odd)))
}

/// An array of real parts, with one of imaginary parts `distance` elements after it.
#[derive(Clone, Copy)]
pub struct Planes {
    pub first: Access,
    pub distance: Value,
}

impl Planes {
    /// The same array, from `index` on.
    pub fn skip(self, b: &mut Builder, index: Value) -> Self {
        Self { first: element(b, self.first, index), ..self }
    }

    /// The array that follows this one in memory.
    pub fn next(self, b: &mut Builder) -> Self {
        let both = b.add(self.distance, self.distance);
        self.skip(b, both)
    }

    fn parts(self, b: &mut Builder, index: Value) -> [Access; 2] {
        [self, self.skip(b, self.distance)].map(|plane| element(b, plane.first, index))
    }

    pub fn load(self, b: &mut Builder, index: Value, lanes: u8) -> Complex {
        self.parts(b, index).map(|part| b.load(part, lanes))
    }

    /// One number in every lane.
    pub fn broadcast(self, b: &mut Builder, index: Value, lanes: u8) -> Complex {
        let ty = Type { elem: Elem::holding(self.first.format), lanes };
        self.parts(b, index).map(|part| b.op(Op::LoadSplat(part), ty))
    }

    pub fn store(self, b: &mut Builder, index: Value, number: Complex) {
        self.parts(b, index).into_iter().zip(number).for_each(|(part, value)| b.store(part, value));
    }
}
