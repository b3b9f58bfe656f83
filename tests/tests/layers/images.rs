//! Convolutions, pools, resizing, sampling and boxes.

use olc::Tensor;

use crate::layer::{Layer, floats, longs};

/// One channel with one spatial axis.
fn line(values: impl IntoIterator<Item: Into<f64>>) -> Tensor {
    let values: Vec<f64> = values.into_iter().map(Into::into).collect();
    floats(&[1, 1, values.len()], values)
}

#[test]
fn conv_pads_dilates_and_groups() {
    let dilated = Layer::new("Conv", "xx", &[line(1..=5), line([1, 10])]).with("dilations", [3]);
    dilated.clone().with("auto_pad", "SAME_UPPER").gives(&[line([30, 41, 52, 3, 4])]);
    dilated.with("auto_pad", "SAME_LOWER").gives(&[line([20, 30, 41, 52, 3])]);
    let inputs = [floats(&[1, 2, 3], 1..=6), floats(&[2, 1, 2], [1, 1, 1, -1]), floats(&[2], [100, 200])];
    let grouped = Layer::new("Conv", "xxx", &inputs).with("strides", [2]).with("pads", [1, 0]);
    grouped.clone().with("group", 2).gives(&[floats(&[1, 2, 2], [101, 105, 196, 199])]);
    grouped.fails("cannot convolve [1, 2, 3] by [2, 1, 2] with group = 1");
}

#[test]
fn a_window_must_fit_and_move() {
    let conv = Layer::new("Conv", "xx", &[line(1..=2), line(1..=3)]);
    conv.fails("cannot fit a window of [3] in the spatial sizes [2]");
    conv.with("strides", [0]).fails("needs \"strides\" between 1 and");
}

#[test]
fn conv_transpose_scatters_each_pixel_by_the_kernel() {
    let x = [1, 2, 3];
    let w = [1, 10, 100];
    for (stride, dilation, before) in
        [(1, 1, 0), (2, 1, 1), (4, 1, 0), (2, 2, 3), (3, 2, 1), (4, 2, 2), (2, 4, 0)]
    {
        let mut full = vec![0; 2 * stride + 2 * dilation + 1];
        (0..9).for_each(|n| full[n / 3 * stride + n % 3 * dilation] += x[n / 3] * w[n % 3]);
        Layer::new("ConvTranspose", "xx", &[line(x), line(w)])
            .with("strides", [stride as i64])
            .with("dilations", [dilation as i64])
            .with("pads", [before as i64, 0])
            .gives(&[line(full.split_off(before))]);
    }
}

#[test]
fn deform_conv_samples_between_pixels() {
    let inputs = [line([1, 3, 7]), line([1, 10]), floats(&[1, 2, 2], [0.5, -2.0, 0.0, 0.5])];
    Layer::new("DeformConv", "xxx", &inputs).gives(&[line([32, 35])]);
}

#[test]
fn pools_leave_out_what_hangs_over_the_padding() {
    let pool = |operator| {
        let layer = Layer::new(operator, "x", &[line([-6, -3, -9, -12])]).with("kernel_shape", [3]);
        layer.with("strides", [2]).with("pads", [1, 1]).with("ceil_mode", 1)
    };
    pool("MaxPool").gives(&[line([-3, -3, -12]), longs(&[1, 1, 3], &[1, 1, 3])]);
    pool("AveragePool").gives(&[line([-4.5, -8.0, -12.0])]);
    pool("AveragePool").with("count_include_pad", 1).gives(&[line([-3, -8, -6])]);
    pool("LpPool").with("p", 1).gives(&[line([9, 24, 12])]);
}

#[test]
fn max_unpool_checks_its_indices() {
    let unpool = |indices: &[i64]| {
        let layer = Layer::new("MaxUnpool", "xx", &[line([5, 7]), longs(&[1, 1, 2], indices)]);
        layer.with("kernel_shape", [2]).with("strides", [2])
    };
    unpool(&[1, 2]).gives(&[line([0, 5, 7, 0])]);
    unpool(&[1, 4]).fails("has an index outside the output");
}

#[test]
fn col2im_sums_overlapping_blocks() {
    let inputs = [floats(&[1, 3, 2], 1..=6), longs(&[1], &[5]), longs(&[1], &[3])];
    Layer::new("Col2Im", "xxx", &inputs).with("strides", [2]).gives(&[line([1, 3, 7, 4, 6])]);
}

#[test]
fn resize_follows_its_modes() {
    let to = |size, x| Layer::new("Resize", "x--x", &[x, longs(&[1], &[size])]).with("axes", [2]);
    to(4, line([0, 8])).gives(&[line([0, 0, 8, 8])]);
    to(4, line([0, 8])).with("nearest_mode", "floor").gives(&[line([0, 0, 0, 8])]);
    to(4, line([0, 8])).with("mode", "linear").gives(&[line([0, 2, 6, 8])]);
    let corners = to(3, line([0, 8])).with("coordinate_transformation_mode", "align_corners");
    corners.with("mode", "cubic").gives(&[line([0, 4, 8])]);
    to(2, line([0, 8, 16, 24])).with("mode", "linear").with("antialias", 1).gives(&[line([5, 19])]);
    to(2, line([0; 0])).fails("cannot enlarge an axis that is empty");
}

#[test]
fn a_scale_counts_to_the_precision_that_it_has() {
    let by = |scale: f32, x| Layer::new("Resize", "xx", &[x, floats(&[3], [1.0, 1.0, scale])]).opset(10);
    by(0.7, line([5; 10])).gives(&[line([5; 7])]);
    by(-2.0, line([5; 10])).fails("needs scales above 0");
}

#[test]
fn grid_sample_has_three_borders() {
    let inputs = [floats(&[1, 1, 1, 3], [2, 4, 8]), floats(&[1, 1, 3, 2], [0.5, 0.0, 1.5, 0.0, -1e30, 0.0])];
    let sample = |border| {
        Layer::new("GridSample", "xx", &inputs).with("align_corners", 1).with("padding_mode", border)
    };
    sample("zeros").gives(&[floats(&[1, 1, 1, 3], [6, 4, 0])]);
    sample("border").gives(&[floats(&[1, 1, 1, 3], [6, 8, 2])]);
    let inputs = [inputs[0].clone(), floats(&[1, 1, 2, 2], [1.5, 0.0, -2.0, 0.0])];
    let mirrored =
        Layer::new("GridSample", "xx", &inputs).with("align_corners", 1).with("padding_mode", "reflection");
    mirrored.gives(&[floats(&[1, 1, 1, 2], [6, 4])]);
}

#[test]
fn boxes_are_pooled_from_their_own_image() {
    let image = floats(&[1, 1, 2, 4], 0..8);
    let align = |entry| {
        Layer::new("RoiAlign", "xxx", &[image.clone(), floats(&[1, 4], [0, 0, 4, 2]), longs(&[1], &[entry])])
    };
    align(0).with("output_width", 2).gives(&[floats(&[1, 1, 1, 2], [2.5, 4.5])]);
    align(1).fails("has a batch index out of range");
    let pool = Layer::new("MaxRoiPool", "xx", &[image, floats(&[1, 5], [0, 0, 0, 3, 1])]);
    pool.with("pooled_shape", [1, 2]).gives(&[floats(&[1, 1, 1, 2], [5, 7])]);
}

#[test]
fn a_suppressed_box_suppresses_no_other() {
    let boxes = floats(&[1, 3, 4], [0, 0, 1, 4, 0, 1, 1, 5, 1, 6, 0, 2]);
    let inputs =
        [boxes, floats(&[1, 2, 3], [9, 8, 7, 1, 8, 2]), longs(&[1], &[i64::MAX]), floats(&[1], [0.5])];
    Layer::new("NonMaxSuppression", "xxxx", &inputs).gives(&[longs(&[3, 3], &[0, 0, 0, 0, 0, 2, 0, 1, 1])]);
}
