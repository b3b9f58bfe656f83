//! Pictures in PNG and JPEG files, and the tensors that hold them.
//!
//! An error that is a `String` lacks its subject, which the caller knows.

mod card;
mod colour;
mod files;
mod pixels;
mod placement;
mod port;

pub use card::test_card;
pub use files::{Encoded, FileFormat, has_extension, is_picture};
pub use pixels::{Depth, Pixels, Span};
pub use port::ImagePort;
