//! The thread pool for C programs, which olc holds for its own platform alone.

use olc_runtime::c_library;
use olc_targets::{Platform, System};

pub(super) fn is_held_for(platform: Platform) -> bool {
    platform.is_host() && !c_library::OBJECT.is_empty()
}

pub(super) fn how_to_build(platform: Platform) -> String {
    if platform.is_wasm() {
        return "a .wasm file has threads of its own, and an object takes an executor from its program"
            .into();
    }
    if platform.system == System::BareMetal {
        return "with no operating system, an object takes an executor from its program".into();
    }
    format!(
        "this command, in olc's source, builds the thread pool library:\n    \
         cargo rustc --release -p olc-runtime --features c-exports --crate-type staticlib --target {platform}"
    )
}
