//! Images as the operations see them: tensors with rows, columns and channels, and what lies beyond their edges.

mod border;
mod format;
mod image;
mod layout;
mod per_channel;
mod sheet;

pub use border::{Border, BorderMode};
pub use format::{
    COLOURS, Colour, Encoding, Format, LAYOUTS, Layout, RANGES, Range, STANDARDS, Standard, TYPES, type_name,
    white_of,
};
pub use image::Image;
pub use per_channel::PerChannel;
pub use sheet::{Channels, Direction, Grid, Pixelwise, Point, Sheet, Size, pixelwise, small_index};
