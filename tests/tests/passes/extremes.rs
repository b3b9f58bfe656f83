//! ArgMax and ArgMin over vectors pick the element that a search in order would.

use olc::{ElementType, Stage, Tensor};
use olc_ir::DType;
use olc_ir::graph::FoldKind;
use olc_tests::graphs::Sketch;
use olc_tests::{Onnx, assert_close, for_x86, run_everywhere};

/// Rows that are full of ties, and then hold one or two of each of `rare`, or nothing else.
fn rows(length: usize, rare: &[f64]) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(length as u64);
    let mut values = Vec::new();
    for &value in rare {
        for count in [0, 1, 2] {
            let mut row: Vec<f64> = (0..length).map(|_| random.u8(1..20).into()).collect();
            (0..count).for_each(|_| row[random.usize(..length)] = value);
            values.extend(row);
        }
        values.extend(vec![value; length]);
    }
    values
}

#[test]
fn ties_nan_and_the_ends_of_the_range_are_decided_as_in_order() {
    let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0];
    let types = [
        (DType::F32, &floats[..]),
        (DType::F16, &floats),
        (DType::I32, &[i32::MIN.into(), i32::MAX.into()]),
        (DType::U32, &[0.0, u32::MAX.into()]),
        (DType::I8, &[-128.0, 127.0]),
    ];
    for (dtype, rare) in types {
        for length in [37, 203] {
            let mut b = Sketch::default();
            let shape = [4 * rare.len(), length];
            let x = b.input(dtype, &shape.map(|size| size as i64));
            let kinds = [(true, false), (true, true), (false, false), (false, true)];
            let found =
                kinds.map(|(max, last)| b.reduce(x, &[1], FoldKind::Arg { max, last }, |x| x).unwrap());
            let input = olc_ir::Tensor::from_floats(dtype, &shape, rows(length, rare));
            b.case(&found, vec![vec![input]]).check();
        }
    }
}

#[test]
fn a_long_row_is_searched_with_vectors() {
    let model =
        Onnx::new(20).input("x", ElementType::F32, "1000").node("ArgMax", "x", "y").output("y").load();
    let assembly = model.compile(&for_x86("avx512")).unwrap().emit(Stage::Asm).unwrap();
    assert!(assembly.contains("zmm"), "{assembly}");
    let values: Vec<f32> = (0..1000).map(|n| if n == 613 || n == 997 { 2.0 } else { 1.0 }).collect();
    let outputs = run_everywhere(&model, &[Tensor::new(&[1000], &values).unwrap()], 0.0);
    assert_close(&outputs[0], &Tensor::new(&[1], &[613_i64]).unwrap(), 0.0, "the position");
}
