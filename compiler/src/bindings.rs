//! What olc's Python package needs beyond the public API. None of it is stable.

use crate::Session;

impl Session {
    /// The session's code, for callers that bring their own workspaces, and what `NAME_describe` gives.
    ///
    /// # Safety
    ///
    /// The model must not be run after the session is dropped.
    #[doc(hidden)]
    pub unsafe fn entry_points(&self) -> (olc_runtime::Model, serde_json::Value) {
        (self.runner.calls.model(), self.interface.description.clone())
    }
}
