//! The C maths library, for loaded code.

use cranelift_jit::JITBuilder;
use olc_ir::kernel::Libm;

use crate::System;
use crate::error::{Error, Result};
use crate::image::Image;
use crate::relocation::Symbol;

/// Tells `builder` where the functions that `image` calls lie. Its own search, by `dlsym`, would find
/// nothing in a program that is linked statically, or that has no other use for the library.
pub fn provide(builder: &mut JITBuilder, image: &Image) -> Result<()> {
    for relocation in image.functions.iter().flat_map(|function| &function.code.relocations) {
        let Symbol::Libm(function) = relocation.symbol else { continue };
        if (image.platform.system == System::Windows) != cfg!(windows) {
            return Err(Error::Unsupported(
                "this host's maths library has another calling convention".into(),
            ));
        }
        builder.symbol(function.symbol(), address(function));
    }
    Ok(())
}

fn address(function: Libm) -> *const u8 {
    macro_rules! addresses {
        ($($variant:ident: $name:ident($($arg:ident),*)),*) => {{
            unsafe extern "C" {
                $(fn $name($($arg: f64),*) -> f64;)*
            }
            match function {
                $(Libm::$variant => $name as *const u8,)*
            }
        }};
    }
    addresses!(
        Exp: exp(x), Log: log(x), Tanh: tanh(x), Erf: erf(x), Sin: sin(x), Cos: cos(x), Tan: tan(x),
        Asin: asin(x), Acos: acos(x), Atan: atan(x), Sinh: sinh(x), Cosh: cosh(x), Asinh: asinh(x),
        Acosh: acosh(x), Atanh: atanh(x), Pow: pow(x, y), Fmod: fmod(x, y)
    )
}
