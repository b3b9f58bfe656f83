//! Uses some of the modules that `build.rs` generates, as a library for WebAssembly.

use olc_runtime::View;
use olc_runtime::half::f16;

mod dense {
    olc_runtime::include_model!("dense");
}
mod types {
    olc_runtime::include_model!("types");
}

/// The first element that the dense model gives.
#[no_mangle]
pub extern "C" fn first() -> f32 {
    let words = ["é", "", "web"];
    let inputs = types::Inputs { halves: &[f16::ONE; 2], words: View::new([3], &words), nibbles: &[0; 2] };
    assert_eq!(types::Session::new().run(inputs).unwrap().echo.data, words);
    dense::Session::new().run(dense::Inputs { x: View::new([1, 160], &[1.0; 160]) }).unwrap().y.data[0]
}
