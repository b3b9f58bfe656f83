//! Crossed sums: Winograd's inner product of 1968, which halves the multiplications.
//!
//! `(a + d) * (c + b)` is `a * b + c * d`, plus `a * c`, which is the image's alone, and `b * d`, which is the
//! weights'. Those two are summed once for each row and for each column, and taken away. All of it holds modulo 2^32.

use olc_ir::graph::{Binary, Compute, Copier, Fold, FoldKind, Scalar, ScalarOp, Writer, keep_reads};
use olc_ir::scalar::DotForm;
use olc_ir::{Axis, DType};

use super::pairs;
use crate::rewrite::Tables;

/// How the numbers of the two operands are held, so that adding two words adds their halves apart.
#[derive(Clone, Copy)]
pub enum Encoding {
    /// Each number of an operand has had its bias added. A number of one plus a number of the other then lies
    /// within 0 and 32,767, and so does either plus the other's bias.
    Biased { image: i32, weights: i32 },
    /// The image has the low byte of each half, and the weights the high one. They are joined with `or`, which more
    /// of a processor's pipes can do, but the sum comes out 256 times too large and loses its top byte.
    Apart,
}

impl Encoding {
    /// The greatest magnitude of a sum whose operands are [apart](Self::Apart).
    pub const GREATEST_SUM_APART: i64 = (i32::MAX >> u8::BITS) as i64;
}

/// The crossed sum over `axes` of two pairs of the image and two of the weights. It is still to be [`corrected`].
pub fn crossed(
    writer: &mut Writer,
    encoding: Encoding,
    axes: Vec<Axis>,
    image: [Scalar; 2],
    weights: [Scalar; 2],
) -> Scalar {
    let join = match encoding {
        Encoding::Biased { .. } => Binary::Add,
        Encoding::Apart => Binary::Or,
    };
    let terms = [0, 1].map(|n| writer.binary(join, image[n], weights[1 - n])).into();
    let fold = Fold { kind: FoldKind::Dot(DotForm::IntegerPairs), axes, guards: Vec::new(), terms };
    writer.push(ScalarOp::Fold(fold), DType::I32)
}

/// `compute`, with the sum of its operands' products in place of its crossed sum.
pub fn corrected(tables: &mut Tables, compute: &Compute, encoding: Encoding) -> Compute {
    let (sum, fold) = compute.only_fold().expect("it has just a crossed sum");
    let [image, weights] = compute.crossed(fold).expect("its sum is crossed").operands;
    let dependence = compute.dependence();
    let steps = compute.volume(fold.axes.iter().copied()).offset() as i32;
    let [image_bias, weights_bias] = match encoding {
        Encoding::Biased { image, weights } => [image, weights],
        Encoding::Apart => [0; 2],
    };
    // This is the crossed sum of two operands that are zero. The sums of both sides hold it.
    let of_biases = (image_bias + weights_bias).pow(2).wrapping_mul(steps.wrapping_mul(2));

    let (mut writer, point) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &point);
    let mut total = copier.scalar(&mut writer, sum, &mut keep_reads);
    let sides = [
        Side { kept: image, zeroed: weights, bias: weights_bias, surplus: 0 },
        Side { kept: weights, zeroed: image, bias: image_bias, surplus: of_biases },
    ];
    for Side { kept, zeroed, bias, surplus } in sides {
        let axes: Vec<Axis> =
            compute.axes.iter().copied().filter(|&axis| dependence.of(kept[0]).contains(axis)).collect();
        let own = tables.look_up(&axes, &mut writer, &mut copier, |writer, copier| {
            let zero = pairs::literal(writer, pairs::both(bias));
            zeroed.into_iter().for_each(|scalar| copier.replace(scalar, zero));
            let own = copier.scalar(writer, sum, &mut keep_reads);
            pairs::with_literal(writer, Binary::Sub, own, surplus)
        });
        total = writer.binary(Binary::Sub, total, own);
    }
    if let Encoding::Apart = encoding {
        total = pairs::with_literal(&mut writer, Binary::Shr, total, u8::BITS as i32);
    }
    copier.replace(sum, total);
    writer.copy_stores(&mut copier, &mut keep_reads);
    writer.finish(None)
}

/// The part of a crossed sum that one operand makes alone: what is left if the other is zero.
struct Side {
    kept: [Scalar; 2],
    zeroed: [Scalar; 2],
    /// That of the zeroed operand.
    bias: i32,
    /// What the other side has taken away already.
    surplus: i32,
}
