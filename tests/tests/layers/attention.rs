//! Attention. Where queries are zero, the result is the mean of the values that each one sees.

use olc::Tensor;

use crate::layer::{Layer, floats, ints, longs};

/// One head of width 1.
fn head(values: impl IntoIterator<Item: Into<f64>>) -> Tensor {
    let values: Vec<f64> = values.into_iter().map(Into::into).collect();
    floats(&[1, 1, values.len(), 1], values)
}

#[test]
fn a_query_sees_its_window_of_valid_keys() {
    let inputs = [head([0; 2]), head([0; 4]), head([2, 4, 12, 100]), longs(&[1], &[3])];
    let layer = Layer::new("Attention", "xxx---x", &inputs);
    layer.gives(&[head([6, 6])]);
    layer.clone().with("is_causal", 1).gives(&[head([3, 6])]);
    layer.with("is_causal", 1).with("left_window_size", 1).gives(&[head([3, 8])]);
}

#[test]
fn a_masked_row_is_zero_but_a_nan_stays() {
    let mask = Tensor::new(&[3, 2], &[false, false, true, true, true, true]).unwrap();
    let inputs = [head([1.0, 3.0_f64.ln(), f64::NAN]), head([0, 1]), head([4, 8]), mask];
    Layer::new("Attention", "xxxx", &inputs).gives(&[head([0.0, 7.0, f64::NAN])]);
}

#[test]
fn rotation_pairs_halves_or_neighbours() {
    let rotate = |position| {
        let tables = [floats(&[2, 2], [1, 1, 0, 1]), floats(&[2, 2], [0, 0, 1, 0])];
        let inputs = [&[floats(&[1, 1, 1, 6], 1..=6)], &tables[..], &[longs(&[1, 1], &[position])]].concat();
        Layer::new("RotaryEmbedding", "xxxx", &inputs).with("rotary_embedding_dim", 4)
    };
    rotate(1).gives(&[floats(&[1, 1, 1, 6], [-3, 2, 1, 4, 5, 6])]);
    rotate(1).with("interleaved", 1).gives(&[floats(&[1, 1, 1, 6], [-2, 1, 3, 4, 5, 6])]);
    rotate(2).fails("has a position beyond its table of angles");
}

#[test]
fn the_delta_rule_stores_only_what_is_new() {
    let steps = |values: [f32; 2]| floats(&[1, 2, 1], values);
    let inputs = [steps([1.0, 2.0]), steps([1.0, 1.0]), steps([8.0, 6.0]), steps([0.5, 0.5])];
    Layer::new("LinearAttention", "xxx--x", &inputs)
        .opset(29)
        .with("q_num_heads", 1)
        .with("kv_num_heads", 1)
        .with("update_rule", "delta")
        .gives(&[steps([4.0, 10.0]), head([5])]);
}

#[test]
fn padding_masks_are_lengths_or_flags() {
    let x = floats(&[1, 3, 1], [2, 4, 12]);
    let weights = floats(&[1, 3], [0, 0, 1]);
    for (mask, mean) in [(ints(&[1], &[2]), 3), (ints(&[2], &[3, 1]), 8), (ints(&[1, 3], &[1, 0, 1]), 7)] {
        let expected = [floats(&[1, 3, 1], [mean; 3])];
        let projected =
            Layer::new("com.microsoft.Attention", "xx-x", &[x.clone(), weights.clone(), mask.clone()]);
        projected.with("num_heads", 1).gives(&expected);
        let inputs = [floats(&[1, 3, 1], [0; 3]), x.clone(), x.clone(), mask];
        Layer::new("com.microsoft.MultiHeadAttention", "xxx-x", &inputs)
            .with("num_heads", 1)
            .gives(&expected);
    }
}

/// A step of one token, whose key is 9 and whose value is 12, with two heads of queries.
fn decode(past: &Tensor, last: i32, total: i32) -> Layer {
    let inputs = [
        floats(&[1, 1, 4], [0, 0, 9, 12]),
        past.clone(),
        past.clone(),
        ints(&[1], &[last]),
        ints(&[], &[total]),
    ];
    Layer::new("com.microsoft.GroupQueryAttention", "x--xxxx", &inputs)
        .with("num_heads", 2)
        .with("kv_num_heads", 1)
}

#[test]
fn a_step_grows_a_short_cache_and_writes_into_a_long_one() {
    let mean = |mean: i32| floats(&[1, 1, 2], [mean; 2]);
    decode(&head([2, 4]), 2, 3).gives(&[mean(6), head([2, 4, 9]), head([2, 4, 12])]);
    let long = decode(&head([2, 4, 50, 60]), 2, 3);
    long.gives(&[mean(6), head([2, 4, 9, 60]), head([2, 4, 12, 60])]);
    long.with("local_window_size", 2).gives(&[mean(8)]);
    decode(&head([2, 4]), 3, 3).fails("has a sequence that is longer than its total length");
}

#[test]
fn each_past_may_share_the_buffer_of_its_present() {
    let model = decode(&head([2, 4]), 2, 3).model(3, true);
    let source = olc_onnx::ModelSource::Bytes { bytes: model.bytes().into(), folder: None };
    assert_eq!(olc_onnx::import(&source, &Default::default()).unwrap().state, [(1, 1), (2, 2)]);
}
