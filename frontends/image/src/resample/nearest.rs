//! Resizing by the nearest pixel. Libraries differ in which that is, down to how they round.

use olc_ir::graph::{Builder, Scope, Term, Value};
use olc_ir::{DType, Expr};

use crate::error::Result;
use crate::pixels::{Image, Size, small_index};

/// Which pixel of the input a pixel of the result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nearest {
    /// The one under its centre.
    Centre,
    /// The same, where the centre is a product of `f64`s.
    PillowProduct,
    /// The same, where the centre is a running sum of `f64`s.
    PillowSum,
    /// The one under its corner, by a product of `f64`s.
    OpenCv,
    /// The one under its corner, by a product of `f32`s.
    Torch,
}

enum Lookup {
    Same,
    /// The axis grows by this whole factor.
    Repeat(i64),
    /// It shrinks by this one.
    Skip(i64),
    Table(Value),
}

fn whole_factor(long: &Expr, short: &Expr) -> Option<i64> {
    long.div_exact(short)?.as_const().filter(|&factor| factor > 0)
}

fn real<'a>(scope: Scope<'a>, expr: &Expr, dtype: DType) -> Term<'a> {
    scope.index(expr).cast(DType::I32).cast(dtype)
}

impl Lookup {
    fn new(b: &mut Builder, rule: Nearest, input: &Expr, output: &Expr) -> Result<Self> {
        match (rule, whole_factor(output, input), whole_factor(input, output)) {
            _ if input == output => return Ok(Self::Same),
            (Nearest::Centre, Some(factor), _) => return Ok(Self::Repeat(factor)),
            (Nearest::Centre, _, Some(factor)) => return Ok(Self::Skip(factor)),
            _ => {}
        }
        let shape = std::slice::from_ref(output);
        let mut sources = b.compute(shape, |scope, index| {
            let dtype = if rule == Nearest::Torch { DType::F32 } else { DType::F64 };
            let [position, input, output] = [&index[0], input, output].map(|expr| real(scope, expr, dtype));
            let step = input / output;
            match rule {
                Nearest::Centre => (position * 2.0 + 1.0) * input / (output * 2.0),
                Nearest::PillowProduct => (position + 0.5) * step,
                Nearest::PillowSum => position.eq(0.0).select(step * 0.5, step),
                Nearest::OpenCv => position * (output / input).recip(),
                Nearest::Torch => position * step,
            }
        })?;
        if rule == Nearest::PillowSum {
            sources = b.update(sources, &[(output - 1).at_least(0)], |scope, sums, index| {
                let next = [&index[0] + 1];
                scope.store(sums, &next, Vec::new(), scope.read(sums, index) + scope.read(sums, &next));
            })?;
        }
        let pixels = b.map(sources, |source| {
            source.cast(DType::I32).max(0).min(small_index(source.scope(), &(input - 1)))
        })?;
        Ok(Self::Table(pixels))
    }

    fn source(&self, scope: Scope, position: &Expr) -> Expr {
        match *self {
            Self::Same => position.clone(),
            Self::Repeat(factor) => position.div_floor(factor),
            Self::Skip(factor) => position * factor + factor / 2,
            Self::Table(pixels) => scope.read(pixels, std::slice::from_ref(position)).as_index(),
        }
    }
}

pub fn nearest(b: &mut Builder, image: &Image, size: &Size, rule: Nearest) -> Result<Image> {
    let columns = Lookup::new(b, rule, &image.size().width, &size.width)?;
    let rows = Lookup::new(b, rule, &image.size().height, &size.height)?;
    image.remake(b, size, |scope, sheet, at| {
        sheet.read(scope, &at.moved_to(columns.source(scope, &at.x), rows.source(scope, &at.y)))
    })
}
