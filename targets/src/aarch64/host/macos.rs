//! Asks macOS, whose performance level 0 is the fastest kind of core.

use std::ffi::CStr;

use crate::system::host_sysctl_bytes;

pub fn brand() -> Option<String> {
    let name: [u8; 128] = host_sysctl_bytes(c"machdep.cpu.brand_string");
    Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into())
}

/// A cluster of cores shares the second level. Its whole size counts as the third, and one core's part as the second.
pub fn cache_bytes(level: u32) -> Option<usize> {
    let shared = || number(c"hw.perflevel0.l2cachesize");
    match level {
        1 => number(c"hw.perflevel0.l1dcachesize"),
        2 => Some(shared()? / number(c"hw.perflevel0.cpusperl2")?),
        3 => shared(),
        _ => None,
    }
}

/// The system gives some numbers in four bytes and others in eight.
fn number(name: &CStr) -> Option<usize> {
    Some(usize::from_le_bytes(host_sysctl_bytes(name))).filter(|&number| number > 0)
}
