//! What every back end offers. A back end turns functions of the kernel IR into artefacts, one at a time.

pub mod control;
mod definitions;
mod slots;
mod usage;

use olc_ir::Machine;
use olc_ir::kernel::{Function, Program};

use crate::code::Code;
use crate::error::Result;
pub use definitions::Definitions;
pub use slots::Slots;
pub use usage::Usage;

pub trait Backend: Sync {
    /// What a function becomes: machine code with relocations, or a form that a later tool translates.
    type Artefact;

    /// How listings refer to it.
    fn name(&self) -> &'static str;

    /// Whether it compiles this function. Of a target's back ends, the first that does is used.
    fn takes(&self, function: &Function) -> bool;

    /// What its functions must have been legalised for.
    fn machine(&self) -> &Machine;

    fn compile(&self, program: &Program, function: &Function) -> Result<Self::Artefact>;

    /// The function as text, or `None` if the back end has no such form.
    fn list(&self, program: &Program, function: &Function, form: Listing) -> Result<Option<String>>;
}

/// A back end whose functions can be linked into one [`Image`](crate::Image).
pub type NativeBackend = dyn Backend<Artefact = Code>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// What the back end makes of a function before it selects instructions.
    Intermediate,
    Assembly,
}
