//! Gradients.

use olc_ir::DType;
use olc_ir::graph::{Builder, Unary};

use crate::arithmetic::{Calculator, real_type};
use crate::document::{Choice, Key, Listed, Numbers};
use crate::error::Result;
use crate::filter::{Accuracy, Filter, Weights};
use crate::stage::keys::{BORDER, FILL};
use crate::stage::{Results, Stage};

const DIFFERENCE: [f64; 3] = [-1.0, 0.0, 1.0];

#[derive(Clone, Copy, PartialEq)]
enum Gradient {
    Magnitude,
    Sum,
    X,
    Y,
}

const METHOD: Key<Choice<[f64; 3]>> = Key::new(
    "method",
    Choice(&[
        ([1.0, 2.0, 1.0], &["sobel"]),
        ([3.0, 10.0, 3.0], &["scharr"]),
        ([1.0, 1.0, 1.0], &["prewitt"]),
    ]),
    "The weights across the difference `[-1, 0, 1]`: `[1, 2, 1]`, `[3, 10, 3]` or `[1, 1, 1]`.",
)
.aliases(&["kind"])
.or("\"sobel\"");
const GRADIENT: Key<Choice<Gradient>> = Key::new(
    "gradient",
    Choice(&[
        (Gradient::Magnitude, &["magnitude", "l2"]),
        (Gradient::Sum, &["sum", "l1"]),
        (Gradient::X, &["x", "dx"]),
        (Gradient::Y, &["y", "dy"]),
    ]),
    "`sqrt(dx * dx + dy * dy)`, `abs(dx) + abs(dy)`, `dx` or `dy`. Those grow to the right and downwards.",
)
.aliases(&["direction"])
.or("\"magnitude\"");
const SCALE: Key<Numbers> = Key::new("scale", Numbers::ONE, "What the result is multiplied by.").or("1");

pub const KEYS: &[&dyn Listed] = &[&METHOD, &GRADIENT, &SCALE, &BORDER, &FILL];

pub fn edge_detect(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let source = image.dtype();
    let gradient = stage.table.get(&GRADIENT)?;
    let dtype = stage.result_type(match source {
        _ if source.is_float() || matches!(gradient, Gradient::Magnitude | Gradient::Sum) => source,
        DType::U8 => DType::I16,
        _ => DType::I32,
    })?;
    let accuracy = Accuracy { real: real_type([source, dtype]), tolerance: None };
    let scale = stage.number(b, &SCALE)?.for_arithmetic(b, accuracy.real)?;
    let border = stage.border(b, &BORDER, &image)?;
    let smoothing = stage.table.get(&METHOD)?;
    let kernels = match gradient {
        Gradient::X => vec![[smoothing, DIFFERENCE]],
        Gradient::Y => vec![[DIFFERENCE, smoothing]],
        _ => vec![[smoothing, DIFFERENCE], [DIFFERENCE, smoothing]],
    };
    let prepare = |[down, across]: [[f64; 3]; 2]| {
        Filter::separable(Weights::Known(down.into()), Weights::Known(across.into()))
            .prepare(b, source, accuracy)
    };
    let filters = kernels.into_iter().map(prepare).collect::<Result<Vec<_>>>()?;
    let edges = image.map_sheets(|sheet| {
        let parts = filters
            .iter()
            .map(|filter| filter.over(b, sheet, &border)?.stored(b, &sheet.grid))
            .collect::<Result<Vec<_>>>()?;
        sheet.grid.compute(b, |scope, at| {
            let calculator = Calculator { scope, real: accuracy.real };
            let part = |position: usize| parts[position].at(calculator, at);
            let result = match gradient {
                Gradient::X | Gradient::Y => part(0),
                Gradient::Sum => part(0).abs() + part(1).abs(),
                Gradient::Magnitude => {
                    // Only the squares for bytes fit an `i32`.
                    let [dx, dy] =
                        [0, 1].map(|n| if source == DType::U8 { part(n) } else { part(n).inexact() });
                    (dx * dx + dy * dy).apply(Unary::Sqrt)
                }
            };
            (result * scale.amount(calculator, &at.channel)).store(dtype)
        })
    })?;
    Ok(edges.into())
}
