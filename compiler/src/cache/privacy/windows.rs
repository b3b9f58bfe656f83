//! Judges a file by its owner and its access control list.
//!
//! The system and its administrators count as the user. They can write anything, as root can on Unix.

use std::fs::{self, File, Metadata};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{ERROR_SUCCESS, GENERIC_ALL, GENERIC_READ, GENERIC_WRITE, LocalFree};
use windows_sys::Win32::Security::Authorization::{GetSecurityInfo, SE_FILE_OBJECT};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACE_HEADER, ACL, DACL_SECURITY_INFORMATION, EqualSid, GetAce, GetTokenInformation,
    IsWellKnownSid, OWNER_SECURITY_INFORMATION, PSID, SECURITY_MAX_SID_SIZE, TOKEN_QUERY, TOKEN_USER,
    TokenUser, WinBuiltinAdministratorsSid, WinCreatorOwnerRightsSid, WinLocalSystemSid,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_APPEND_DATA, FILE_WRITE_ATTRIBUTES, FILE_WRITE_DATA, WRITE_DAC, WRITE_OWNER,
};
use windows_sys::Win32::System::SystemServices::{ACCESS_ALLOWED_ACE_TYPE, ACCESS_DENIED_ACE_TYPE};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

/// The rights with which one can change a file's contents, or give oneself leave to.
const WRITING: u32 =
    FILE_WRITE_DATA | FILE_APPEND_DATA | WRITE_DAC | WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL;

/// The file can be read, and its time set.
pub fn open_private(path: &Path) -> Option<File> {
    fs::symlink_metadata(path).ok().filter(Metadata::is_file)?;
    let file = File::options().access_mode(GENERIC_READ | FILE_WRITE_ATTRIBUTES).open(path).ok()?;
    let user = User::current()?;
    let mut owner = null_mut();
    let mut list = null_mut();
    let mut descriptor = null_mut();
    // SAFETY: the file is open. The owner and the list point into the descriptor, which is freed after their use.
    let is_private = unsafe {
        let status = GetSecurityInfo(
            file.as_raw_handle(),
            SE_FILE_OBJECT,
            OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
            &mut owner,
            null_mut(),
            &mut list,
            null_mut(),
            &mut descriptor,
        );
        let is_private = status == ERROR_SUCCESS && user.trusts(owner) && user.trusts_writers(list);
        LocalFree(descriptor);
        is_private
    };
    is_private.then_some(file)
}

/// A `TOKEN_USER`, and room for the identifier that it points to.
#[repr(C)]
struct User {
    token: TOKEN_USER,
    identifier: [u8; SECURITY_MAX_SID_SIZE as usize],
}

impl User {
    /// It is boxed since it points into itself.
    fn current() -> Option<Box<Self>> {
        let mut user = Box::new(Self { token: TOKEN_USER::default(), identifier: [0; _] });
        let mut token = null_mut();
        // SAFETY: the token is a new handle, and the size is that of `user`.
        let status = unsafe {
            if OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token) == 0 {
                return None;
            }
            let token = OwnedHandle::from_raw_handle(token);
            let bytes = size_of::<Self>() as u32;
            GetTokenInformation(token.as_raw_handle(), TokenUser, (&raw mut *user).cast(), bytes, &mut 0)
        };
        (status != 0).then_some(user)
    }

    /// # Safety
    ///
    /// `other` must be a security identifier, or null.
    unsafe fn trusts(&self, other: PSID) -> bool {
        let trusted = [WinLocalSystemSid, WinBuiltinAdministratorsSid, WinCreatorOwnerRightsSid];
        // SAFETY: both identifiers are valid.
        !other.is_null()
            && unsafe {
                EqualSid(other, self.token.User.Sid) != 0
                    || trusted.into_iter().any(|known| IsWellKnownSid(other, known) != 0)
            }
    }

    /// # Safety
    ///
    /// `list` must be an access control list, or null, which lets anyone do anything.
    unsafe fn trusts_writers(&self, list: *const ACL) -> bool {
        // SAFETY: each position is within the list, and an entry has the layout that its header names.
        let is_harmless = |position| unsafe {
            let mut entry = null_mut();
            if GetAce(list, position, &mut entry) == 0 {
                return false;
            }
            let allowed = entry.cast::<ACCESS_ALLOWED_ACE>();
            match u32::from((*entry.cast::<ACE_HEADER>()).AceType) {
                ACCESS_DENIED_ACE_TYPE => true,
                ACCESS_ALLOWED_ACE_TYPE => {
                    (*allowed).Mask & WRITING == 0 || self.trusts((&raw mut (*allowed).SidStart).cast())
                }
                _ => false,
            }
        };
        // SAFETY: as the caller promises.
        unsafe { list.as_ref() }.is_some_and(|list| (0..list.AceCount.into()).all(is_harmless))
    }
}
