//! Keeps the memory that code generation took from adding to that which the weights take.

/// Gives the system back the pages of what has been freed. glibc keeps a heap for each thread, which one
/// small live block stops from shrinking, and whose free space the thread that writes cannot use.
pub(super) fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            safe fn malloc_trim(padding: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
