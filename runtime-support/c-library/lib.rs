//! The thread pool for C programs, without `std`. The build script compiles this as a crate of its own.

#![no_std]

#[path = "../src/abi.rs"]
pub mod abi;
#[path = "../src/c_exports.rs"]
mod c_exports;
#[path = "../src/pool/mod.rs"]
mod pool;

// Without this note, linking the pool would turn CET off for a whole program.
#[cfg(olc_cet)]
core::arch::global_asm!(
    ".pushsection .note.gnu.property, \"a\", @note",
    ".balign 8",
    ".long 4, 16, {NT_GNU_PROPERTY_TYPE_0}",
    ".asciz \"GNU\"",
    ".long {X86_FEATURE_1_AND}, 4, {IBT} | {SHSTK}, 0",
    ".popsection",
    NT_GNU_PROPERTY_TYPE_0 = const 5,
    X86_FEATURE_1_AND = const 0xc000_0002_u32,
    IBT = const 1,
    SHSTK = const 2,
);

unsafe extern "C" {
    safe fn abort() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}
