//! The files that olc writes: objects, archives and weights.

mod archive;
mod object_file;
mod stream;
mod weights_file;

pub use archive::write_archive;
pub use object_file::write_object;
pub use weights_file::write_weights;
