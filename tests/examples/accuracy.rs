//! Prints the worst error of each elementary function, as compiled, over all 2^32 arguments.
//!
//! `tan` and `pow` are sampled. A first argument, a number, takes only every so many of them, and any others name
//! the functions to measure.

use std::error::Error;

use olc_ir::kernel::{Access, Builder, Libm, Program, Type, Value};
use olc_ir::{DType, Machine};
use olc_passes::generate::math;
use olc_targets::{Jit, Target};

const CPUS: [&str; 3] = ["avx512", "avx2", "sse4.2"];
const CHUNK: usize = 1024;

struct Function {
    name: &'static str,
    build: fn(&mut Builder, &Machine, Value) -> Value,
    exact: fn(f64) -> f64,
    /// The error that counts as 1, from the argument and the exact result.
    unit: fn(f64, f64) -> f64,
    /// The bits of the first argument. The rest run up from it.
    first: u32,
    /// Takes only every so many arguments.
    stride: usize,
}

impl Function {
    fn new(
        name: &'static str,
        build: fn(&mut Builder, &Machine, Value) -> Value,
        exact: fn(f64) -> f64,
    ) -> Self {
        Self { name, build, exact, unit: ulp, first: 0, stride: 1 }
    }

    /// For a function that takes no other arguments, or that works on the magnitude alone.
    fn negative_only(self) -> Self {
        Self { first: (-0f32).to_bits(), ..self }
    }
}

fn ulp(_: f64, exact: f64) -> f64 {
    let power = f64::from_bits(exact.to_bits() & f64::INFINITY.to_bits());
    power.max(f32::MIN_POSITIVE.into()) * f64::from(f32::EPSILON)
}

fn functions() -> [Function; 13] {
    const LEAST: f64 = f32::MIN_POSITIVE as f64;
    let gelu = |x: f64| if x < -40.0 { 0.0 } else { 0.5 * x * (1.0 + Libm::Erf.apply(x / 2f64.sqrt(), 0.0)) };
    let of_base = |b: &mut Builder, machine: &Machine, x| {
        let y = b.float(b.ty(x), 2.4);
        math::pow(b, machine, x, y)
    };
    let of_exponent = |b: &mut Builder, machine: &Machine, y| {
        let x = b.float(b.ty(y), 10.0);
        math::pow(b, machine, x, y)
    };
    [
        Function::new("exp", math::exp, f64::exp),
        Function {
            unit: |x, exact| if exact < LEAST { LEAST } else { ulp(x, exact) },
            ..Function::new("exp in softmax", math::exp_of_nonpositive, f64::exp).negative_only()
        },
        Function::new("log", math::log, f64::ln),
        Function::new("sigmoid", math::sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
        Function::new("tanh", math::tanh, f64::tanh),
        Function::new("erf", math::erf, |x| Libm::Erf.apply(x, 0.0)),
        Function::new("sin", math::sin, f64::sin).negative_only(),
        Function::new("cos", math::cos, f64::cos).negative_only(),
        Function { stride: 7, ..Function::new("tan", math::tan, f64::tan).negative_only() },
        Function::new("atan", math::atan, f64::atan).negative_only(),
        Function { unit: |x, _| 1e-7 * x.abs().max(1.0), ..Function::new("gelu", math::gelu, gelu) },
        Function { stride: 61, ..Function::new("pow(x, 2.4)", of_base, |x| x.powf(2.4f32.into())) },
        Function { stride: 61, ..Function::new("pow(10, x)", of_exponent, |y| 10f64.powf(y)) },
    ]
}

/// Compiles `map`, which applies `function` to a chunk.
fn compile(function: &Function, target: &Target) -> Result<Jit, olc_targets::Error> {
    let lanes = target.machine().lanes(4) as u8;
    let mut b = Builder::new("map", &[Type::PTR; 2], None);
    let [start, end] = [0, 4 * CHUNK as i64].map(|bound| b.index(bound));
    let (offset, open) = b.begin_for(start, end, 4 * i32::from(lanes), &[]);
    let [from, to] = [0, 1].map(|position| Access::new(DType::F32, b.offset(b.param(position), offset), 0));
    let x = b.load(from, lanes);
    let y = (function.build)(&mut b, target.machine(), x);
    b.store(to, y);
    b.end_for(open, Vec::new());
    let mut program = Program::default();
    let id = program.functions.push(b.finish());
    program.functions[id].exported = true;
    olc_passes::legalise(&mut program, target.machine());
    Jit::new(&program, target, &Vec::new())
}

/// A NaN or an infinity that should not be there, or is missing, is an infinite error.
fn error(found: f32, exact: f64, unit: f64) -> f64 {
    let error = (f64::from(found) - exact).abs() / unit;
    let both_nan = found.is_nan() & exact.is_nan();
    match (both_nan | (found.is_infinite() & (found == exact as f32)), error.is_nan()) {
        (true, _) => 0.0,
        (false, true) => f64::INFINITY,
        (false, false) => error,
    }
}

/// The worst error on each target, and its argument.
fn measure(
    function: &Function,
    targets: &[Target],
    stride: usize,
) -> Result<Vec<(f64, f32)>, Box<dyn Error>> {
    let jits = targets.iter().map(|target| compile(function, target)).collect::<Result<Vec<_>, _>>()?;
    let stride = stride * function.stride;
    let mut worst = vec![(0.0, 0.0); targets.len()];
    let mut found = [0f32; CHUNK];
    let mut errors = [0f64; CHUNK];
    for first in (function.first..=u32::MAX).step_by(CHUNK * stride) {
        let xs: [f32; CHUNK] =
            std::array::from_fn(|i| f32::from_bits(first.saturating_add((i * stride) as u32)));
        let exact = xs.map(|x| (function.exact)(x.into()));
        let units: [f64; CHUNK] = std::array::from_fn(|i| (function.unit)(xs[i].into(), exact[i]));
        for (jit, worst) in jits.iter().zip(&mut worst) {
            let address = jit.address("map").ok_or("`map` is not exported")?;
            // SAFETY: the target runs here, and `map` reads one chunk and writes another.
            unsafe {
                let map =
                    std::mem::transmute::<*const u8, unsafe extern "C" fn(*const f32, *mut f32)>(address);
                map(xs.as_ptr(), found.as_mut_ptr());
            }
            (0..CHUNK).for_each(|i| errors[i] = error(found[i], exact[i], units[i]));
            if errors.iter().fold(false, |worse, &error| worse | (error > worst.0)) {
                *worst = errors.into_iter().zip(xs).fold(*worst, |a, b| if b.0 > a.0 { b } else { a });
            }
        }
    }
    Ok(worst)
}

fn main() -> Result<(), Box<dyn Error>> {
    let stride = std::env::args().nth(1).map_or(Ok(std::num::NonZeroU16::MIN), |text| text.parse())?;
    let mut targets = CPUS.into_iter().map(Target::named).collect::<Result<Vec<_>, _>>()?;
    targets.retain(Target::runs_here);
    let row = |name: &str, cells: Vec<String>| println!("{name:<16}{}", cells.concat().trim_end());
    row("function", targets.iter().map(|target| format!("{:<28}", target.name())).collect());
    let names: Vec<String> = std::env::args().skip(2).collect();
    let wanted = |function: &Function| names.is_empty() || names.iter().any(|name| name == function.name);
    for function in functions().into_iter().filter(wanted) {
        let cell = |(error, x): (f64, f32)| format!("{:<28}", format!("{error:.3} at {x:e}"));
        row(
            function.name,
            measure(&function, &targets, stride.get().into())?.into_iter().map(cell).collect(),
        );
    }
    Ok(())
}
