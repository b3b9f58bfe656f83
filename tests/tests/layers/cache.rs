//! A key-value cache that a session keeps, in each format, against one that is passed in and out as `float32`.

use olc::{CompileOptions, ElementType, LoadOptions, Session, SessionOptions, Tensor};
use olc_tests::{Onnx, assert_close, cpus, random};

use crate::layer::{ints, longs};

const BATCH: usize = 2;
const WIDTH: usize = 16;
/// The tokens of each step: a prompt, single tokens, and then a few and many more.
const STEPS: [usize; 6] = [7, 1, 1, 3, 1, 20];

/// One layer as decoders are exported: six heads share two of keys, and the mask gives the lengths.
fn decoder() -> Onnx {
    let cache = format!("batch 2 past {WIDTH}");
    Onnx::new(21)
        .input("qkv", ElementType::F32, &format!("batch tokens {}", 10 * WIDTH))
        .input("past_key", ElementType::F32, &cache)
        .input("past_value", ElementType::F32, &cache)
        .input("mask", ElementType::I64, "batch total")
        .ints("one", &[1])
        .node("ReduceSum", "mask one", "lengths")
        .node("Sub", "lengths one", "wide_last")
        .node("Cast", "wide_last", "last")
        .attribute("to", 6)
        .node("Shape", "mask", "shape")
        .node("Gather", "shape one", "wide_total")
        .node("Cast", "wide_total", "total")
        .attribute("to", 6)
        .node("com.microsoft.GroupQueryAttention", "qkv - - past_key past_value last total", "y key value")
        .attribute("num_heads", 6)
        .attribute("kv_num_heads", 2)
        .output("key")
        .output("y")
        .output("value")
}

/// The tokens and the mask of each step.
fn steps() -> impl Iterator<Item = [Tensor; 2]> {
    STEPS.into_iter().scan(0, |total, tokens| {
        *total += tokens;
        let mask = longs(&[BATCH, *total], &vec![1; BATCH * *total]);
        Some([random(&[BATCH, tokens, 10 * WIDTH], *total as u64), mask])
    })
}

/// The interpreter's result for each step, and its cache after the last.
fn reference() -> (Vec<Tensor>, [Tensor; 2]) {
    let model = decoder().load();
    let mut cache = [0, 1].map(|_| random(&[BATCH, 2, 0, WIDTH], 0));
    let step = |[tokens, mask]: [Tensor; 2]| {
        let inputs = [tokens, cache[0].clone(), cache[1].clone(), mask];
        let [key, y, value] = model.interpret(&inputs, 0).unwrap().try_into().unwrap();
        cache = [key, value];
        y
    };
    (steps().map(step).collect(), cache)
}

fn session(options: &LoadOptions, cpu: &str) -> Session {
    let compiled = decoder().try_load(options).unwrap().compile(&CompileOptions::new().cpu(cpu)).unwrap();
    compiled.session(&SessionOptions::new().threads(2)).unwrap()
}

/// Runs every step with a cache that is long enough, and with one that must grow. Returns the last state.
#[track_caller]
fn follows_reference(options: &LoadOptions, tolerance: f64) -> Vec<Tensor> {
    let expected = reference().0;
    let mut state = Vec::new();
    for cpu in cpus() {
        let mut session = session(options, cpu);
        for past in [40, 8] {
            session.keep_state(&[("batch", BATCH), ("past", past)]).unwrap();
            for (inputs, expected) in steps().zip(&expected) {
                let [y] = session.run(&inputs).unwrap().try_into().unwrap();
                assert_close(&y, expected, tolerance, &format!("{cpu}, with room for {past}"));
            }
        }
        state = session.state().unwrap();
    }
    state
}

fn layout(state: &[Tensor]) -> Vec<(ElementType, &[usize])> {
    state.iter().map(|tensor| (tensor.dtype(), tensor.shape())).collect()
}

#[test]
fn a_kept_cache_is_the_one_that_is_passed() {
    assert_eq!(follows_reference(&LoadOptions::new(), 1e-5), reference().1);
}

#[test]
fn a_cache_of_halves_is_close() {
    let state = follows_reference(&LoadOptions::new().kv_cache(ElementType::F16), 1e-3);
    assert_eq!(layout(&state), [(ElementType::F16, &[BATCH, 2, 33, WIDTH][..]); 2]);
}

#[test]
fn a_cache_of_bytes_is_close() {
    let state = follows_reference(&LoadOptions::new().kv_cache(ElementType::I8), 1e-2);
    let pair = [(ElementType::F32, &[BATCH, 2, 33, 1][..]), (ElementType::I8, &[BATCH, 2, 33, WIDTH])];
    assert_eq!(layout(&state), [pair, pair].concat());
}

#[test]
fn pages_follow_the_tokens() {
    let state = follows_reference(&LoadOptions::new().kv_page_size(4), 1e-5);
    assert_eq!(layout(&state), [(ElementType::F32, &[BATCH * 9, 2, 4, WIDTH][..]); 2]);
    follows_reference(&LoadOptions::new().kv_page_size(5).kv_cache(ElementType::I8), 1e-2);
}

#[test]
fn a_reset_forgets_everything() {
    for options in [LoadOptions::new(), LoadOptions::new().kv_page_size(4)] {
        let mut session = session(&options, "native");
        session.keep_state(&[("batch", BATCH), ("past", 8)]).unwrap();
        let start = session.state().unwrap();
        steps().for_each(|inputs| drop(session.run(&inputs).unwrap()));
        session.reset_state().unwrap();
        assert_eq!(session.state().unwrap(), start);
    }
}

#[test]
fn misuse_is_explained() {
    let mut paged = session(&LoadOptions::new().kv_page_size(8), "native");
    let [tokens, mask] = steps().next().unwrap();
    let pool = random(&[2, 2, 8, WIDTH], 0);
    let stray = paged.run(&[tokens, pool.clone(), pool, mask, ints(&[BATCH, 1], &[0, 2])]);
    let no_cache = Onnx::new(21).input("x", ElementType::F32, "1").node("Relu", "x", "y").output("y");
    let negation = Onnx::new(21).input("x", ElementType::F32, "width").node("Neg", "x", "y").output("y");
    let negation = negation.try_load(&LoadOptions::new().state("x", "y")).unwrap();
    let mut unsized_state =
        negation.compile(&CompileOptions::new()).unwrap().session(&SessionOptions::new()).unwrap();
    let watched = decoder().node("Relu", "key", "seen").output("seen");
    let load = |model: Onnx, options: LoadOptions| model.try_load(&options).unwrap_err();
    for (error, words) in [
        (stray.unwrap_err(), "a page that is not in its pool"),
        (unsized_state.keep_state(&[]).unwrap_err(), "dimension \"width\""),
        (load(no_cache, LoadOptions::new().kv_page_size(8)), "no key-value cache"),
        (load(watched, LoadOptions::new().kv_cache(ElementType::I8)), "no other node may read them"),
        (load(decoder(), LoadOptions::new().kv_page_size(0)), "not 0"),
        (load(decoder(), LoadOptions::new().kv_cache(ElementType::I32)), "not int32"),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
}
