//! The thread pool for C programs, without `std`. The build script compiles this as a crate of its own.

#![no_std]

#[path = "../src/abi.rs"]
pub mod abi;
#[path = "../src/c_exports.rs"]
mod c_exports;
#[path = "../src/pool/mod.rs"]
mod pool;

unsafe extern "C" {
    safe fn abort() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}
