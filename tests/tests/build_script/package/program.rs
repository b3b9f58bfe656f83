//! Uses the modules that `build.rs` generates, and prints the first element that the dense model gives.

#![deny(warnings, missing_docs, unreachable_pub, unused_qualifications, rust_2018_idioms)]

use olc_runtime::half::f16;
use olc_runtime::{Error, Pool, Rayon, View};

/// A generated module needs no `unsafe` of its user.
#[forbid(unsafe_code)]
mod dense {
    olc_runtime::include_model!("dense");
}
/// It can be part of a documented interface.
pub mod awkward {
    olc_runtime::include_model!("awkward");
}
mod types {
    olc_runtime::include_model!("types");
}
mod classifier {
    olc_runtime::include_model!("classifier");
}
mod constant {
    olc_runtime::include_model!("constant");
}
mod counter {
    olc_runtime::include_model!("counter");
}
mod stateless {
    olc_runtime::include_model!("stateless");
}
mod decoder {
    olc_runtime::include_model!("decoder");
}
mod mapped {
    olc_runtime::include_model!("mapped");
}

fn main() -> Result<(), Error> {
    let first = every_executor_gives_the_same_bits()?;
    bad_inputs_are_errors();
    fields_have_the_tensors_names_and_types()?;
    a_session_keeps_its_state()?;
    a_paged_cache_needs_no_table()?;
    assert_eq!(weights_come_from_a_file()?, first);
    println!("{first}");
    Ok(())
}

fn every_executor_gives_the_same_bits() -> Result<f32, Error> {
    let x: Vec<_> = (0..500 * 160).map(|n| if n < 160 { 1.0 } else { (n as f32).sin() }).collect();
    let mut session = dense::Session::default();
    let inputs = dense::Inputs { x: View::new([500, 160], &x) };
    let alone = session.run(inputs)?.y.data.to_vec();
    for executor in [Pool::new(3).executor(), Rayon::current().executor()] {
        assert_eq!(session.run_on(inputs, executor)?.y, View::new([500, 160], &alone));
    }
    Ok(alone[0])
}

fn bad_inputs_are_errors() {
    let mut session = dense::Session::new();
    let mut error = |shape, data| session.run(dense::Inputs { x: View::new(shape, data) }).unwrap_err();
    let long = "input \"x\" has data of length 161, which does not fit its shape [1, 160]";
    assert_eq!(error([1, 160], &[0.0; 161]).to_string(), long);
    assert!(matches!(error([usize::MAX, 160], &[]), Error::InputLength { .. }));
    assert!(error([1, 3], &[0.0; 3]).to_string().contains("its shape must be [rows, 160]"));
}

fn fields_have_the_tensors_names_and_types() -> Result<(), Error> {
    let inputs = awkward::Inputs { a_b: 1, a_b_2: 2, type_: 3, input: 4, input_0: 5 };
    let awkward::Outputs { a_b, self_ } = awkward::Session::new().run(inputs)?;
    assert_eq!((a_b, self_), (1 - 2, 3 * 4 - 5));

    let mut session = types::Session::new();
    let halves = [1.5, -2.0].map(f16::from_f32);
    let inputs = types::Inputs { halves: &halves, words: View::new([2], &["é", ""]), nibbles: &[0x21, 0x0f] };
    let outputs = session.run(inputs)?;
    assert_eq!(outputs.bfloats.map(f32::from), [1.5, -2.0]);
    assert_eq!((outputs.signs, outputs.bytes), (&[true, false], &[1, 2, -1]));
    assert_eq!(outputs.echo.data, ["é", ""]);
    let nul = session.run(types::Inputs { words: View::new([1], &["a\0"]), ..inputs });
    assert!(matches!(nul, Err(Error::NulInString { name: "words", .. })));

    let mut session = classifier::Session::new();
    assert_eq!(session.run(classifier::Inputs { x: &[0.25, 0.75] })?.chances, &[0.25, 0.75]);
    assert_eq!(classifier::CHANCES_LABELS, ["\"no\"", "sí"]);
    assert_eq!(constant::Session::new().run(constant::Inputs {})?.y, &[7, 8]);
    Ok(())
}

fn a_session_keeps_its_state() -> Result<(), Error> {
    let mut session = counter::Session::new(counter::StateSizes { width: 2 })?;
    let step = View::new([2], &[1, 10]);
    assert_eq!(session.run(counter::Inputs { step })?.negated.data, [-1, -10]);
    assert_eq!(session.run(counter::Inputs { step })?.negated.data, [-2, -20]);
    assert_eq!(session.state().total, View::new([2], &[2, 20]));
    session.reset_state()?;
    assert_eq!(session.state().total.data, [0, 0]);
    assert_eq!(stateless::Session::new().run(stateless::Inputs { total: step, step })?.sum.data, [2, 20]);
    Ok(())
}

/// With keys of zero, attention gives the mean of the values so far.
fn a_paged_cache_needs_no_table() -> Result<(), Error> {
    let mut session = decoder::Session::new()?;
    for total in 1..=5 {
        let qkv = [[0.0; 8], [0.0; 8], [total as f32; 8]];
        let mask = View::new([1, total], &[1; 5][..total]);
        let y = session.run(decoder::Inputs { qkv: qkv.as_flattened().as_array().unwrap(), mask })?.y;
        assert!((y[0] - (total + 1) as f32 / 2.0).abs() < 1e-5, "{y:?}");
    }
    assert_eq!(session.state().past_key.shape, [3, 1, 2, 8]);
    Ok(())
}

fn weights_come_from_a_file() -> Result<f32, Error> {
    #[repr(C, align(64))]
    struct Aligned<T: ?Sized>(T);
    static FILE: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/dense.weights")));

    assert_eq!(std::fs::read(mapped::WEIGHTS_FILE).unwrap(), FILE.0);
    let inputs = mapped::Inputs { x: &[1.0; 160] };
    // SAFETY: they are the model's weights, or else of a size that it refuses.
    let [mut whole, mut short] = [&FILE.0, &FILE.0[..64]].map(|file| unsafe { mapped::Session::new(file) });
    assert!(short.run(inputs).unwrap_err().to_string().contains("weights"));
    Ok(whole.run(inputs)?.y[0])
}
