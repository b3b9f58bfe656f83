//! GroupQueryAttention with a cache that evicts, or one that another layer fills, against an ordinary one.

use olc::{CompileOptions, ElementType, LoadOptions, SessionOptions, Tensor};
use olc_tests::{Onnx, assert_close, cpus, random};

use crate::layer::{Layer, floats, ints};

const WIDTH: usize = 8;
const WINDOW: usize = 4;
const STEPS: [usize; 9] = [3, 1, 1, 1, 1, 2, 11, 1, 1];

fn decoder(evicts: bool) -> Onnx {
    let cache = format!("2 1 past {WIDTH}");
    Onnx::new(21)
        .input("qkv", ElementType::F32, &format!("2 tokens {}", 4 * WIDTH))
        .input("last", ElementType::I32, "2")
        .input("total", ElementType::I32, "")
        .input("bias", ElementType::F32, "1 1 tokens columns")
        .input("past_key", ElementType::F32, &cache)
        .input("past_value", ElementType::F32, &cache)
        .constant("cos", &random(&[32, WIDTH / 2], 1))
        .constant("sin", &random(&[32, WIDTH / 2], 2))
        .node(
            "com.microsoft.GroupQueryAttention",
            "qkv - - past_key past_value last total cos sin - bias",
            "y key value",
        )
        .attribute("num_heads", 2)
        .attribute("kv_num_heads", 1)
        .attribute("do_rotary", 1)
        .attribute("local_window_size", WINDOW as i64)
        .attribute("sliding_window_cache", i64::from(evicts))
        .output("y")
        .output("key")
        .output("value")
}

/// The inputs of each step but the cache. The second sequence's prompt is a token shorter.
fn steps() -> impl Iterator<Item = [Tensor; 4]> {
    STEPS.into_iter().scan(0, |total, tokens| {
        *total += tokens;
        let seed = *total as u64;
        let length = *total as i32;
        let lengths = ints(&[2], &[length - 1, length - 2]);
        Some([
            random(&[2, tokens, 4 * WIDTH], seed),
            lengths,
            ints(&[], &[length]),
            random(&[1, 1, tokens, *total], seed),
        ])
    })
}

/// Each step's result, with the cache passed in and out.
fn passed(evicts: bool, capacity: usize) -> Vec<Tensor> {
    let model = decoder(evicts).load();
    let mut session = model.compile(&CompileOptions::new()).unwrap().session(&SessionOptions::new()).unwrap();
    let mut cache = vec![random(&[2, 1, capacity, WIDTH], 0); 2];
    let step = |inputs: [Tensor; 4]| {
        let mut outputs = session.run(&[&inputs, &cache[..]].concat()).unwrap();
        cache = outputs.split_off(1);
        outputs.remove(0)
    };
    steps().map(step).collect()
}

#[test]
fn eviction_changes_no_result() {
    let expected = passed(false, 0);
    for (y, expected) in passed(true, WINDOW + 1).iter().zip(&expected) {
        assert_close(y, expected, 1e-5, "with two buffers");
    }
    let narrow = (LoadOptions::new().kv_cache(ElementType::I8), "native", 2e-2);
    let plain = cpus().into_iter().map(|cpu| (LoadOptions::new(), cpu, 1e-5));
    for (options, cpu, tolerance) in plain.chain([narrow]) {
        let compiled =
            decoder(true).try_load(&options).unwrap().compile(&CompileOptions::new().cpu(cpu)).unwrap();
        let mut session = compiled.session(&SessionOptions::new().threads(2)).unwrap();
        for capacity in [WINDOW, WINDOW + 2, 32] {
            session.keep_state(&[("past", capacity)]).unwrap();
            for (inputs, expected) in steps().zip(&expected) {
                let y = session.run(&inputs).unwrap().remove(0);
                assert_close(&y, expected, tolerance, &format!("{cpu}, with room for {capacity}"));
            }
        }
    }
}

/// One head of width 1 with equal scores, whose cache holds 10, 20 and so on.
fn averaging(queries: usize, new: &[i32], rows: usize, total: i32) -> Layer {
    let new = floats(&[1, new.len(), 1], new.iter().copied());
    let past = floats(&[1, 1, rows, 1], (1..=rows as i32).map(|row| 10 * row));
    let queries = floats(&[1, queries, 1], vec![0; queries]);
    let inputs =
        [queries, new.clone(), new, past.clone(), past, ints(&[1], &[total - 1]), ints(&[], &[total])];
    Layer::new("com.microsoft.GroupQueryAttention", "xxxxxxx", &inputs)
        .with("num_heads", 1)
        .with("kv_num_heads", 1)
}

#[test]
fn a_full_cache_evicts_all_that_the_window_allows() {
    let layer = averaging(1, &[2], 4, 5).with("sliding_window_cache", 1);
    let cache = floats(&[1, 1, 4, 1], [40, 2, 0, 0]);
    layer.clone().with("local_window_size", 2).gives(&[floats(&[1, 1, 1], [21]), cache.clone(), cache]);
    layer.with("local_window_size", 5).fails("room for its window of 5 tokens");
}

#[test]
fn a_layer_with_no_new_keys_reads_the_cache() {
    let cache = floats(&[1, 1, 4, 1], [10, 20, 30, 40]);
    averaging(2, &[], 4, 3).gives(&[floats(&[1, 2, 1], [15, 20]), cache.clone(), cache]);
    averaging(2, &[1], 4, 3).fails("a new key for each query, or none");
}

#[test]
fn a_window_needs_causal_attention() {
    for evicts in [false, true] {
        let model = decoder(evicts).attribute("causal", 0);
        let message = model.try_load(&LoadOptions::new()).map(drop).unwrap_err().to_string();
        assert!(message.contains("must be causal"), "{message}");
    }
}
