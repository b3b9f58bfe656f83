//! The functions through which a check of the processor asks the operating system.

use std::ffi::{c_char, c_int, c_ulong, c_void};

use serde::{Deserialize, Serialize};

use crate::platform::{Environment, Platform};

/// It is [stored](crate::stored) as it is, so it may only gain variants at its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SystemFunction {
    /// Of Linux and Android.
    GetAuxVal,
    /// Of macOS and iOS.
    SysctlByName,
    /// Of Windows.
    IsProcessorFeaturePresent,
}

unsafe extern "C" {
    #[allow(dead_code, reason = "only some hosts have it")]
    fn getauxval(entry: c_ulong) -> c_ulong;
    #[allow(dead_code, reason = "only some hosts have it")]
    fn sysctlbyname(
        name: *const c_char,
        value: *mut c_void,
        size: *mut usize,
        new_value: *mut c_void,
        new_size: usize,
    ) -> c_int;
}

#[cfg(windows)]
#[link(name = "kernel32")]
unsafe extern "system" {
    fn IsProcessorFeaturePresent(feature: u32) -> i32;
}

impl SystemFunction {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::GetAuxVal => "getauxval",
            Self::SysctlByName => "sysctlbyname",
            Self::IsProcessorFeaturePresent => "IsProcessorFeaturePresent",
        }
    }

    /// Whether a program may be linked without it, so that its address is null. That allows `-nostdlib`.
    ///
    /// A weak reference takes nothing from a static library. Static programs with glibc hold the function anyway,
    /// but those with musl do not, and would never run a faster variant.
    pub fn is_weak(self, platform: Platform) -> bool {
        self == Self::GetAuxVal && platform.environment == Environment::Gnu
    }

    /// Where it lies in this process, if the host has it.
    pub fn address_on_host(self) -> Option<usize> {
        let address: Option<*const ()> = match self {
            #[cfg(any(target_os = "linux", target_os = "android"))]
            Self::GetAuxVal => Some(getauxval as _),
            #[cfg(target_vendor = "apple")]
            Self::SysctlByName => Some(sysctlbyname as _),
            #[cfg(windows)]
            Self::IsProcessorFeaturePresent => Some(IsProcessorFeaturePresent as _),
            _ => None,
        };
        address.map(<*const ()>::expose_provenance)
    }
}

/// The bytes of one of an Apple host's settings, followed by zeros. All are zero if it has none of that name.
#[cfg(target_vendor = "apple")]
pub fn host_sysctl_bytes<const BYTES: usize>(name: &std::ffi::CStr) -> [u8; BYTES] {
    let mut value = [0; BYTES];
    let mut size = BYTES;
    // SAFETY: the name ends with NUL, and the value has the size that is given.
    let status =
        unsafe { sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &mut size, std::ptr::null_mut(), 0) };
    if status == 0 { value } else { [0; BYTES] }
}

/// The value of one of an Apple host's integer settings, which is 0 if it has none of that name.
#[cfg(all(target_arch = "x86_64", target_vendor = "apple"))]
pub fn host_sysctl(name: &std::ffi::CStr) -> u32 {
    u32::from_le_bytes(host_sysctl_bytes(name))
}

#[cfg(all(target_arch = "x86_64", not(target_vendor = "apple")))]
pub fn host_sysctl(_: &std::ffi::CStr) -> u32 {
    0
}
