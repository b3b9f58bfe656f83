//! The functions of C's maths library, which a WebAssembly module cannot take from its host.
//!
//! Each is a function of the kernel IR, over the bits of `f64`s. `docs/webassembly.md` gives the measured errors.

mod exponential;
mod logarithm;
mod number;
mod remainder;
mod trigonometry;

use std::cell::RefCell;

use olc_ir::kernel::{Builder, Elem, Function, Libm, Stmt, Type};

use self::number::Number;

/// It takes and returns each `f64` as an `I64`.
pub fn define(function: Libm) -> Function {
    let name = format!("olc_{}", function.symbol());
    let builder = RefCell::new(Builder::new(name, &vec![Type::I64; function.arity()], Some(Type::I64)));
    let [x, y] =
        [0, function.arity() - 1].map(|position| Number::param(&builder, position).bitcast(Elem::F64));
    let result = match function {
        Libm::Exp => exponential::exp(x),
        Libm::Sinh => exponential::sinh(x),
        Libm::Cosh => exponential::cosh(x),
        Libm::Tanh => exponential::tanh(x),
        Libm::Erf => exponential::erf(x),
        Libm::Log => logarithm::log(x),
        Libm::Asinh => logarithm::asinh(x),
        Libm::Acosh => logarithm::acosh(x),
        Libm::Atanh => logarithm::atanh(x),
        Libm::Pow => logarithm::pow(x, y),
        Libm::Sin => trigonometry::sin(x),
        Libm::Cos => trigonometry::cos(x),
        Libm::Tan => trigonometry::tan(x),
        Libm::Asin => trigonometry::asin(x),
        Libm::Acos => trigonometry::acos(x),
        Libm::Atan => trigonometry::atan(x),
        Libm::Fmod => remainder::fmod(x, y),
    };
    let bits = result.bits().value;
    let mut builder = builder.into_inner();
    builder.push(Stmt::Return(Some(bits)));
    builder.finish()
}
