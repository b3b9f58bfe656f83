//! The layers of hybrid decoders, as ONNX Runtime has them.

use olc_tests::{assert_close, random, run_everywhere};

use crate::layer::{Layer, floats, longs};

#[test]
fn a_causal_convolution_continues_its_state() {
    let weights = floats(&[2, 1, 2], [10, 1, 100, 1]);
    let layer =
        |x, past| Layer::new("com.microsoft.CausalConvWithState", "xx-x", &[x, weights.clone(), past]);
    let x = floats(&[1, 2, 2], [1, 2, 3, 4]);
    let y = floats(&[1, 2, 2], [71, 12, 803, 304]);
    layer(x.clone(), floats(&[1, 2, 1], [7, 8]))
        .with("ndim", 1)
        .gives(&[y.clone(), floats(&[1, 2, 1], [2, 4])]);
    layer(x.clone(), floats(&[3, 1, 2, 1], [9, 9, 9, 9, 7, 8]))
        .with("state_window", 3)
        .gives(&[y, floats(&[3, 1, 2, 1], [0, 0, 1, 3, 2, 4])]);
    layer(x, floats(&[1, 1, 2], [7, 8]))
        .with("channels_last", 1)
        .gives(&[floats(&[1, 2, 2], [71, 802, 13, 204]), floats(&[1, 1, 2], [3, 4])]);
}

#[test]
fn heads_of_values_share_a_head_of_keys() {
    let inputs = [floats(&[1, 2, 1], [1, 2]), floats(&[1, 2, 1], [1, 3]), floats(&[1, 2, 2], [1, 2, 3, 4])];
    let layer = Layer::new("com.microsoft.LinearAttention", "xxx", &inputs).with("update_rule", "linear");
    let layer = layer.with("q_num_heads", 1).with("kv_num_heads", 2);
    let y = floats(&[1, 2, 2], [1, 2, 20, 28]);
    layer.gives(&[y.clone(), floats(&[1, 2, 1, 1], [10, 14])]);
    layer.clone().with("state_window", 1).gives(&[y.clone(), floats(&[1, 1, 2, 1, 1], [10, 14])]);
    layer.with("state_window", 3).gives(&[y, floats(&[3, 1, 2, 1, 1], [0, 0, 1, 2, 10, 14])]);
}

#[test]
fn chunks_of_tokens_give_what_single_tokens_do() {
    const TOKENS: usize = 37;
    let scaled = |width: usize, seed: u64, form: fn(f32) -> f32| {
        let values = random(&[TOKENS, width], seed);
        floats(&[1, TOKENS, width], values.as_slice::<f32>().unwrap().iter().map(|&x| form(x)))
    };
    let logs = scaled(4, 4, |x| if x > 0.9 { f32::NEG_INFINITY } else { -x.abs() });
    let [q, k, v] = [(8, 1), (8, 2), (20, 3)].map(|(width, seed)| scaled(width, seed, |x| x / 2.0));
    let inputs = [q, k, v, logs, scaled(4, 5, f32::abs)];
    let layer = Layer::new("com.microsoft.LinearAttention", "xxx-xx", &inputs)
        .with("q_num_heads", 2)
        .with("kv_num_heads", 4);
    // A window of states is only kept a token at a time.
    let expected =
        layer.clone().with("state_window", 1).model(2, false).load().interpret(&inputs, 0).unwrap();
    let outputs = run_everywhere(&layer.model(2, false).load(), &inputs, 1e-5);
    assert_close(&outputs[0], &expected[0], 1e-5, "the result");
    let state = floats(&[1, 4, 4, 5], expected[1].as_slice::<f32>().unwrap().iter().copied());
    assert_close(&outputs[1], &state, 1e-5, "the state");
}

#[test]
fn gates() {
    let inputs = [
        floats(&[1, 1, 2], [1, 99]),
        floats(&[2], [-1, 1]),
        floats(&[2], [1, -2]),
        floats(&[1, 1, 2], [0, 99]),
    ];
    Layer::new("com.microsoft.LinearAttentionGate", "xxxx", &inputs)
        .gives(&[floats(&[1, 1, 2], [2_f64.ln(), -200.0]), floats(&[1, 1, 2], [0.5, 1.0])]);
    let inputs = [floats(&[1, 4], [3, -3, 5, 5]), floats(&[2], [2, 4]), floats(&[1, 4], [0, 0, 99, -99])];
    let norm = Layer::new("com.microsoft.GatedRMSNorm", "xxx", &inputs);
    norm.gives(&[floats(&[1, 4], [0, 0, 198, 0])]);
    norm.with("activation", "sigmoid").gives(&[floats(&[1, 4], [1, -2, 2, 0])]);
    let inputs = [floats(&[2, 2], 1..5), floats(&[2, 2], 5..9), floats(&[2, 1], [0, 2])];
    Layer::new("com.microsoft.GatedAdd", "xxx", &inputs).gives(&[floats(&[2, 2], [1, 2, 17, 20])]);
}

#[test]
fn each_pair_of_features_turns_by_its_own_position() {
    // The table of cosines shows which row is read.
    let cosines = floats(&[3, 4], (0..12).map(|n| n / 4));
    let inputs =
        [floats(&[1, 1, 1, 8], [1; 8]), longs(&[3, 1, 1], &[0, 1, 2]), cosines, floats(&[3, 4], [0; 12])];
    for (layout, rows) in [(0, [0, 0, 1, 2]), (1, [0, 1, 2, 0])] {
        let layer =
            Layer::new("com.microsoft.MRotaryEmbedding", "xxxx", &inputs).with("mrope_section", [2, 1, 1]);
        layer.with("mrope_layout", layout).gives(&[floats(&[1, 1, 1, 8], rows.repeat(2))]);
    }
}
