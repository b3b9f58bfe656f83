//! Operators and forms that only old exporters or ONNX Runtime have.

use crate::layer::{Layer, floats, ints, longs};

#[test]
fn experimental_image_operators() {
    let image = [floats(&[1, 2, 2, 3], 0..12)];
    let layer = |operator| Layer::new(operator, "x", &image).opset(8);
    let scaled = (0..12).map(|x| 2 * x + if x < 6 { 1 } else { -1 });
    layer("ImageScaler").with("scale", 2.0).with("bias", [1.0, -1.0]).gives(&[floats(&[1, 2, 2, 3], scaled)]);
    layer("ImageScaler").with("bias", [1.0]).fails("a bias of shape [2]");
    layer("Affine").with("alpha", 2.0).with("beta", 1.0).gives(&[floats(&[1, 2, 2, 3], (1..24).step_by(2))]);
    layer("Crop").with("border", [1, 0, 0, 1]).gives(&[floats(&[1, 2, 1, 2], [1, 2, 7, 8])]);
    let corner = || layer("Crop").with("border", [2, 1, 9, 9]);
    corner().with("scale", [1, 1]).gives(&[floats(&[1, 2, 1, 1], [5, 11])]);
    corner().with("scale", [1, 2]).fails("crops more than");
}

#[test]
fn mean_variance_normalisation_of_opset_8() {
    let layer =
        || Layer::new("MeanVarianceNormalization", "x", &[floats(&[1, 2, 1, 2], [0, 2, 4, 10])]).opset(8);
    layer().gives(&[floats(&[1, 2, 1, 2], [-1, 1, -1, 1])]);
    layer().with("normalize_variance", 0).gives(&[floats(&[1, 2, 1, 2], [-1, 1, -3, 3])]);
    layer()
        .with("normalize_variance", 0)
        .with("across_channels", 1)
        .gives(&[floats(&[1, 2, 1, 2], [-4, -2, 0, 6])]);
    layer().opset(9).with("normalize_variance", 0).fails("\"normalize_variance\"");
}

#[test]
fn an_inverse_swaps_rows_for_its_pivots() {
    let matrices = floats(&[2, 3, 3], [0, 2, 0, 0, 0, 4, 1, 0, 0, 1, 2, 3, 0, 1, 4, 0, 0, 1]);
    let inverses =
        [0.0, 0.0, 1.0, 0.5, 0.0, 0.0, 0.0, 0.25, 0.0, 1.0, -2.0, 5.0, 0.0, 1.0, -4.0, 0.0, 0.0, 1.0];
    Layer::new("com.microsoft.Inverse", "x", &[matrices]).gives(&[floats(&[2, 3, 3], inverses)]);
    Layer::new("com.microsoft.Inverse", "x", &[floats(&[1, 2], [1, 2])]).fails("square matrices");
}

#[test]
fn sampling_before_the_standard_had_it() {
    let image = floats(&[1, 1, 2, 2], [0, 4, 8, 12]);
    let grid = floats(&[1, 1, 2, 2], [0, 0, 1, -1]);
    let sample = Layer::new("com.microsoft.GridSample", "xx", &[image.clone(), grid]);
    sample.with("mode", "bilinear").with("align_corners", 1).gives(&[floats(&[1, 1, 1, 2], [6, 4])]);
    let inputs = [image, floats(&[1, 4], [0, 0, 1, 2]), ints(&[1], &[0]), ints(&[2], &[1, 3])];
    let crop = Layer::new("com.microsoft.CropAndResize", "xxxx", &inputs).with("extrapolation_value", -1.0);
    crop.gives(&[floats(&[1, 1, 1, 3], [4, 8, -1])]);
}

#[test]
fn a_crop_to_one_pixel_takes_the_middle() {
    let inputs = [floats(&[1, 5], [10, 20, 30, 40, 50]), longs(&[2], &[1, 1])];
    let resize = Layer::new("Resize", "x--x", &inputs).with("mode", "linear");
    resize.with("coordinate_transformation_mode", "tf_crop_and_resize").gives(&[floats(&[1, 1], [30])]);
}

#[test]
fn the_last_query_of_unidirectional_attention_sees_every_key() {
    for (queries, means) in [(1, &[3][..]), (2, &[1, 3])] {
        let inputs = [
            floats(&[1, queries, 1], vec![0; queries]),
            floats(&[1, 3, 1], [0; 3]),
            floats(&[1, 3, 1], [1, 2, 6]),
        ];
        let attention = Layer::new("com.microsoft.MultiHeadAttention", "xxx", &inputs).with("num_heads", 1);
        attention.with("unidirectional", 1).gives(&[floats(&[1, queries, 1], means.iter().copied())]);
    }
}
