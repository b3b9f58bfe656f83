//! Sorting and suppression pick what the interpreter's plain loops do, ties and NaN included.

use olc::{ElementType, Tensor};
use olc_ir::{DType, Expr};
use olc_tests::graphs::Sketch;
use olc_tests::{Onnx, run_everywhere};

/// Rows of distinct numbers, of many ties, of rising and falling numbers, and of the ends of the type's range.
fn keys(dtype: DType, rows: usize, length: usize) -> olc_ir::Tensor {
    let mut random = fastrand::Rng::with_seed((rows * length) as u64);
    let rare = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.0, 1.0];
    let key = |n: usize| match n / length % 6 {
        0 => random.f64() * 250.0 - 120.0,
        1 => random.i8(-3..4).into(),
        2 => (n % length) as f64,
        3 => -((n % length) as f64),
        4 => rare[random.usize(..rare.len())],
        _ => rare[n / length / 6 % rare.len()],
    };
    olc_ir::Tensor::from_floats(dtype, &[rows, length], (0..rows * length).map(key))
}

#[test]
fn every_type_is_sorted_stably_in_long_rows_and_in_short_ones() {
    use DType::*;
    for dtype in [F32, F64, F16, BF16, I8, U8, I32, U32, I64, U64] {
        let mut b = Sketch::default();
        let shape = ["rows", "length"].map(|name| Expr::from(b.graph.add_symbol(name, false)));
        let x = b.input(dtype, &shape);
        let orders = [(Expr::from(5), true), (Expr::from(3), false), (&shape[1] - 5, dtype.is_float())];
        let sorted = orders.map(|(count, descending)| b.sort(x, 1, &count, descending).unwrap());
        let runs =
            [(0, 9), (43, 5), (25, 21), (6, 331)].map(|(rows, length)| vec![keys(dtype, rows, length)]);
        b.case(&sorted, runs.into()).check();
    }
}

#[test]
fn any_axis_is_sorted() {
    for (dtype, count) in
        [(DType::F32, 1), (DType::F32, 6), (DType::F16, 2), (DType::F32, 17), (DType::I64, 2)]
    {
        let mut b = Sketch::default();
        let shape = ["outer", "length", "inner"].map(|name| Expr::from(b.graph.add_symbol(name, false)));
        let x = b.input(dtype, &shape);
        let sorted = [true, false].map(|descending| b.sort(x, 1, &count.into(), descending).unwrap());
        let input = |shape @ [outer, length, inner]: [usize; 3]| {
            vec![olc_ir::Tensor { shape: shape.into(), ..keys(dtype, outer * length, inner) }]
        };
        b.case(&sorted, [[2, 17, 0], [3, 20, 37], [1, 200, 1]].map(input).into()).check();
    }
}

/// Boxes of sides up to 30 in a square of side `field`, with their corners in any order, and a few NaN.
fn boxes(images: usize, count: usize, field: f32, centred: bool) -> Tensor {
    let mut random = fastrand::Rng::with_seed(count as u64);
    let one = |number: usize| {
        let [y, x] = [(); 2].map(|()| (random.f32() * field).round());
        let [height, width] = [(); 2].map(|()| f32::from(random.i8(-10..30)));
        let mut fields = if centred { [y, x, height, width] } else { [y, x, y + height, x + width] };
        if number % 50 == 49 {
            fields[random.usize(..4)] = f32::NAN;
        }
        fields
    };
    Tensor::new(&[images, count, 4], &(0..images * count).flat_map(one).collect::<Vec<_>>()).unwrap()
}

fn scores(images: usize, count: usize) -> Tensor {
    let mut random = fastrand::Rng::with_seed(7);
    let score = |n: usize| if n % 97 == 96 { f32::NAN } else { random.u8(..).into() };
    Tensor::new(&[images, 3, count], &(0..images * 3 * count).map(score).collect::<Vec<_>>()).unwrap()
}

#[test]
fn suppression_keeps_the_same_boxes_with_any_cap_and_threshold() {
    for (centred, least) in [(false, "-"), (false, "least"), (true, "least")] {
        let model = Onnx::new(17)
            .input("boxes", ElementType::F32, "images count 4")
            .input("scores", ElementType::F32, "images classes count")
            .input("most", ElementType::I64, "1")
            .input("overlap", ElementType::F32, "1")
            .input("least", ElementType::F32, "1")
            .node("NonMaxSuppression", &format!("boxes scores most overlap {least}"), "y")
            .attribute("center_point_box", i64::from(centred))
            .output("y")
            .load();
        let run = |count: usize, field: f32, most: i64, overlap: f32, least: f32| {
            let [overlap, least] = [overlap, least].map(|x| Tensor::new(&[1], &[x]).unwrap());
            let most = Tensor::new(&[1], &[most]).unwrap();
            let inputs = [boxes(2, count, field, centred), scores(2, count), most, overlap, least];
            run_everywhere(&model, &inputs, 0.0)[0].shape()[0]
        };
        assert_eq!(run(0, 1.0, 5, 0.5, 0.0), 0);
        assert_eq!(run(70, 100.0, 0, 0.5, 0.0), 0);
        assert_eq!(run(300, 300.0, 4, 0.5, 200.0), 2 * 3 * 4);
        // More than a block of boxes is kept.
        assert!(run(200, 120.0, i64::MAX, 0.25, 20.0) > 2 * 3 * 64);
        // So many are suppressed that the first round's candidates run out.
        run(1500, 3.0, 30, 0.0, 10.0);
        run(300, 50.0, 30, 0.5, 300.0);
    }
}
