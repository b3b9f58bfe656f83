//! Runs a model every way that this machine can, and compares the results.

use olc::{CompileOptions, ElementType, Model, SessionOptions, Stage, Tensor};
use olc_ir::plan::Plan;
use olc_targets::Target;

/// One `--cpu` of each vector width, less those that this processor cannot run.
pub fn cpus() -> Vec<&'static str> {
    let runs = |target: &Target| {
        let runs = target.runs_here();
        if !runs {
            eprintln!("skipping {}: this processor cannot run it", target.name());
        }
        runs
    };
    let mut widths = Target::host_levels();
    widths.dedup_by_key(|target| target.machine().vector_bits);
    widths.into_iter().filter(runs).map(|target| target.name()).collect()
}

/// Options for a level of x86-64 on any host, for tests that only read what is compiled.
pub fn for_x86(cpus: &str) -> CompileOptions {
    CompileOptions::new().target(Target::x86_levels()[0].platform().to_string()).cpu(cpus)
}

/// Seeded `float32`s from -1 to 1.
pub fn random(shape: &[usize], seed: u64) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    let values: Vec<_> = (0..shape.iter().product()).map(|_: usize| 2.0 * random.f32() - 1.0).collect();
    Tensor::new(shape, &values).unwrap()
}

/// Elements of `float32` and `float64` may be off by `tolerance * (1 + |expected|)`. Others must be equal.
#[track_caller]
pub fn assert_close(got: &Tensor, expected: &Tensor, tolerance: f64, context: &str) {
    let floats = |tensor: &Tensor| match tensor.dtype() {
        ElementType::F32 => Some(tensor.as_slice::<f32>().ok()?.iter().map(|&x| f64::from(x)).collect()),
        _ => tensor.as_slice::<f64>().ok().map(<[f64]>::to_vec),
    };
    assert_eq!((got.dtype(), got.shape()), (expected.dtype(), expected.shape()), "{context}");
    let Some((got, expected)) = floats(got).zip(floats(expected)) else {
        return assert_eq!(got, expected, "{context}");
    };
    for (position, (a, b)) in got.into_iter().zip(expected).enumerate() {
        let close = b.is_finite() && (a - b).abs() <= tolerance * (1.0 + b.abs());
        assert!(
            close || a == b || (a.is_nan() && b.is_nan()),
            "{context}: element {position} is {a}, not {b}"
        );
    }
}

/// The interpreter's outputs, once the code for each of [`cpus`] has given [close](assert_close) ones.
#[track_caller]
pub fn run_everywhere(model: &Model, inputs: &[Tensor], tolerance: f64) -> Vec<Tensor> {
    let expected = model.interpret(inputs, 0).unwrap();
    for cpu in cpus() {
        let compiled = model.compile(&CompileOptions::new().cpu(cpu)).unwrap();
        let got = compiled.session(&SessionOptions::new()).unwrap().run(inputs).unwrap();
        for ((got, expected), port) in got.iter().zip(&expected).zip(model.outputs()) {
            assert_close(got, expected, tolerance, &format!("{} on {cpu}", port.name));
        }
    }
    expected
}

/// The plan that a model gets, with made-up weights, for tests that ask what was planned.
pub fn plan_of(model: &Model, options: &CompileOptions) -> Plan {
    Plan::parse(&model.compile(options).unwrap().emit(Stage::Plan).unwrap()).unwrap()
}
