//! Where the values of a picture lie in a tensor.

use std::fmt;

use olc_image::{Colour, Layout};

#[derive(Clone, Copy)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} by {}", self.width, self.height)
    }
}

pub struct Placement {
    pub size: Size,
    pub frames: Vec<usize>,
    pub channels: usize,
    pub colour: Colour,
    pub layout: Layout,
    /// The values from the start of one row to that of the next.
    pub pitch: usize,
}

impl Placement {
    /// Its rows have no gaps. Channels with no names are taken for grey, RGB or RGBA.
    pub fn new(size: Size, frames: Vec<usize>, channels: usize, format: olc_image::Format) -> Self {
        let olc_image::Format { colour, layout } = format;
        let colour = if colour == Colour::Other { Colour::of_count(Some(channels as i64)) } else { colour };
        let pitch = if layout == Layout::Interleaved { size.width * channels } else { size.width };
        Self { size, frames, channels, colour, layout, pitch }
    }

    /// The position of a value in the first frame. Four pixels share each one of subsampled chroma.
    pub fn position(&self, x: usize, y: usize, channel: usize) -> usize {
        let height = self.size.height;
        match self.layout {
            Layout::Interleaved | Layout::Row => y * self.pitch + x * self.channels + channel,
            Layout::Planar => (channel * height + y) * self.pitch + x,
            _ if channel == 0 => y * self.pitch + x,
            Layout::Nv12 => (height + y / 2) * self.pitch + x / 2 * 2 + channel - 1,
            Layout::I420 => {
                height * self.pitch + ((channel - 1) * height / 2 + y / 2) * (self.pitch / 2) + x / 2
            }
        }
    }
}
