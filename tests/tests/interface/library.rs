//! The Rust API.

use olc::{CompileOptions, Dim, Error, LoadOptions, SessionOptions, Tensor};
use olc_tests::{random, run_everywhere};

use crate::models::{self, floats};

#[test]
fn a_session_outlives_its_model_its_errors_and_its_thread() {
    let mut session = models::add()
        .load()
        .compile(&CompileOptions::new())
        .unwrap()
        .session(&SessionOptions::new())
        .unwrap();
    let one = floats(&[1, 2], &[1.0, 2.0]);
    let two = floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]);
    assert!(matches!(session.run(&[floats(&[3, 2], &[0.0; 6]), two.clone()]), Err(Error::Run(_))));
    assert!(matches!(session.run(&[]), Err(Error::Run(_))));
    assert_eq!(session.run(&[one.clone(), one]).unwrap(), [floats(&[1, 2], &[2.0, 4.0])]);
    let sums = std::thread::spawn(move || session.run(&[two.clone(), two])).join().unwrap();
    assert_eq!(sums.unwrap(), [floats(&[2, 2], &[2.0, 4.0, 6.0, 8.0])]);
}

#[test]
fn options_pin_dimensions_and_remove_inputs() {
    assert_eq!(models::add().load().outputs()[0].shape, [Dim::Open("rows".into()), Dim::Fixed(2)]);
    let options = LoadOptions::new().constant("left", Tensor::new(&[1, 2], &[5_i64, 6]).unwrap());
    let model = models::add().try_load(&options).unwrap();
    assert_eq!(model.inputs().iter().map(ToString::to_string).collect::<Vec<_>>(), ["right: float32[1, 2]"]);
    assert_eq!(run_everywhere(&model, &[floats(&[1, 2], &[0.5, 1.0])], 0.0), [floats(&[1, 2], &[5.5, 7.0])]);
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let compiled = models::dense(160).load().compile(&CompileOptions::new()).unwrap();
    let inputs = [random(&[300, 160], 0)];
    let run =
        |threads| compiled.session(&SessionOptions::new().threads(threads)).unwrap().run(&inputs).unwrap();
    assert!([2, 3, 0].into_iter().all(|threads| run(threads) == run(1)));
}

#[test]
fn a_tensor_must_fill_its_shape() {
    assert!(matches!(Tensor::new(&[2, 2], &[0_u8; 3]), Err(Error::InvalidTensor(_))));
    assert!(matches!(Tensor::new(&[usize::MAX / 2 + 2, 2], &[0_u8; 2]), Err(Error::InvalidTensor(_))));
    assert!(matches!(Tensor::from_strings(&[2], ["one"]), Err(Error::InvalidTensor(_))));
    assert!(matches!(Tensor::from_strings(&[1], ["a\0b"]), Err(Error::InvalidTensor(_))));
}

/// These can be shared between threads.
const _: fn() -> Option<Box<dyn Send + Sync>> =
    || Some(Box::new(None::<(olc::Model, olc::Compiled, olc::Session, Tensor, Error)>));
