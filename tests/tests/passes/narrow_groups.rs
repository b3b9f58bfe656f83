//! Groups that are narrower than a vector share one, and read only what belongs to them.

use olc::{ElementType, Model, Stage, Tensor};
use olc_tests::{Onnx, assert_close, for_x86, random, run_everywhere};

/// A 3x3 convolution with so many groups, and so many inputs and outputs in each.
fn grouped(shape: &str, [groups, inputs, outputs]: [usize; 3], stride: i64, channels_last: bool) -> Model {
    let model = Onnx::new(20).input("x", ElementType::F32, shape);
    let model = match channels_last {
        true => model.node("Transpose", "x", "image").attribute("perm", [0, 3, 1, 2]),
        false => model.node("Identity", "x", "image"),
    };
    model
        .constant("w", &random(&[groups * outputs, inputs, 3, 3], 1))
        .constant("bias", &random(&[groups * outputs], 2))
        .node("Conv", "image w bias", "sum")
        .attribute("group", groups as i64)
        .attribute("pads", [1; 4])
        .attribute("strides", [stride; 2])
        .node("LeakyRelu", "sum", "y")
        .output("y")
        .load()
}

#[test]
fn each_width_of_group_is_right_in_whole_and_partial_vectors() {
    for (sizes, stride) in [([5, 8, 8], 1), ([7, 4, 4], 2), ([11, 2, 2], 1), ([9, 1, 2], 1), ([5, 2, 4], 2)] {
        let channels = sizes[0] * sizes[1];
        let planar = grouped(&format!("1 {channels} 5 11"), sizes, stride, false);
        run_everywhere(&planar, &[random(&[1, channels, 5, 11], 3)], 1e-5);
        let open = grouped(&format!("1 height width {channels}"), sizes, stride, true);
        run_everywhere(&open, &[random(&[1, 4, 19, channels], 4)], 1e-5);
    }
}

#[test]
fn a_nan_stays_in_its_group() {
    let model = grouped("1 16 3 3", [4, 4, 4], 1, false);
    let image: Vec<f32> = (0..144).map(|n| if n == 5 * 9 + 4 { f32::NAN } else { 1.0 }).collect();
    let outputs = run_everywhere(&model, &[Tensor::new(&[1, 16, 3, 3], &image).unwrap()], 1e-5);
    let nans: Vec<bool> = outputs[0].as_slice::<f32>().unwrap().iter().map(|value| value.is_nan()).collect();
    assert_eq!(nans, (0..144).map(|n| n / 36 == 1).collect::<Vec<_>>());
}

#[test]
fn a_row_of_windows_shares_its_shuffles_and_their_mask() {
    let model = grouped("1 64 16 16", [8, 8, 8], 1, false);
    let assembly = model.compile(&for_x86("avx512")).unwrap().emit(Stage::Asm).unwrap();
    let mut loops = crate::inner_loops::innermost_loops(&assembly);
    loops.retain(|body| body.iter().any(|line| line.starts_with("vfmadd")));
    assert!(!loops.is_empty(), "{assembly}");
    for body in loops {
        let count = |prefix| body.iter().filter(|line| line.starts_with(prefix)).count();
        assert!(2 * count("vpermps") <= count("vfmadd") && count("vpermps") > 0, "{}", body.join("\n"));
        assert_eq!(count("kmov") + count("vgather"), 0, "{}", body.join("\n"));
    }
}

#[test]
fn a_map_repeats_neighbouring_elements() {
    for times in [2, 4, 8] {
        let model = Onnx::new(20)
            .input("x", ElementType::F32, "1 1 1 21")
            .constant("scales", &Tensor::new(&[4], &[1.0, 1.0, 1.0, times as f32]).unwrap())
            .node("Resize", "x - scales", "y")
            .attribute("coordinate_transformation_mode", "asymmetric")
            .attribute("nearest_mode", "floor");
        let row = |length: usize, each: usize| {
            let values: Vec<f32> = (0..length).map(|n| (n / each) as f32).collect();
            Tensor::new(&[1, 1, 1, length], &values).unwrap()
        };
        let outputs = run_everywhere(&model.output("y").load(), &[row(21, 1)], 0.0);
        assert_close(&outputs[0], &row(21 * times, times), 0.0, "the row");
    }
}
