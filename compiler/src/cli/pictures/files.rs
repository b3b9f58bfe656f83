//! Decodes and encodes PNG and JPEG.

use std::io::Cursor;
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::placement::Size;

/// A small file can claim far more than any memory holds.
const MOST_PIXELS: usize = 1 << 27;
const JPEG_QUALITY: u8 = 90;

#[derive(Clone, Copy, PartialEq)]
pub enum FileFormat {
    Png,
    Jpeg,
}

/// Whether a name ends as that of a picture does, in any format.
pub fn has_extension(path: &Path) -> bool {
    ImageFormat::from_path(path).is_ok()
}

/// Whether a file is meant as a picture, by its name or by its contents.
pub fn is_picture(path: &Path, bytes: &[u8]) -> bool {
    has_extension(path) || image::guess_format(bytes).is_ok()
}

impl FileFormat {
    /// The one that the extension names.
    pub fn of(path: &Path) -> Option<Self> {
        match ImageFormat::from_path(path) {
            Ok(ImageFormat::Png) => Some(Self::Png),
            Ok(ImageFormat::Jpeg) => Some(Self::Jpeg),
            _ => None,
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
        }
    }

    pub fn encode(self, picture: &DynamicImage) -> Result<Vec<u8>, String> {
        let mut file = Vec::new();
        let written = match self {
            Self::Png => picture.write_with_encoder(PngEncoder::new(&mut file)),
            Self::Jpeg => picture.write_with_encoder(JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY)),
        };
        written.map(|()| file).map_err(|error| format!("does not fit that format: {error}"))
    }
}

/// A file of which only the header has been read.
pub struct Encoded<'a> {
    decoder: Box<dyn ImageDecoder + 'a>,
    orientation: Orientation,
}

fn damaged(error: ImageError) -> String {
    format!("the picture is damaged, or of a kind that olc cannot read: {}", error.to_string().trim_end())
}

/// Whether the marker that ends a JPEG follows its first scan. The decoder paints what is missing grey.
fn jpeg_is_whole(file: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    // A segment may hold a whole thumbnail, so each is skipped by its length.
    let mut rest = &file[2..];
    loop {
        rest = match *rest {
            [0xff, START_OF_SCAN, ..] => return rest.windows(2).any(|pair| pair == END_OF_IMAGE),
            [0xff, 0xc0..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            [_, ..] => &rest[1..],
            [] => return false,
        };
    }
}

impl<'a> Encoded<'a> {
    pub fn open(file: &'a [u8]) -> Result<Self, String> {
        let format = match image::guess_format(file) {
            Ok(ImageFormat::Jpeg) if !jpeg_is_whole(file) => {
                return Err("the picture is damaged: it is cut short".into());
            }
            Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) => format,
            Ok(other) => {
                return Err(format!("it is {}, and olc reads only PNG and JPEG", other.to_mime_type()));
            }
            Err(_) => return Err("it is not a PNG or a JPEG file".into()),
        };
        let mut decoder =
            ImageReader::with_format(Cursor::new(file), format).into_decoder().map_err(damaged)?;
        let orientation = decoder.orientation().map_err(damaged)?;
        let encoded = Self { decoder: Box::new(decoder), orientation };
        let size = encoded.size();
        if size.width.saturating_mul(size.height) > MOST_PIXELS {
            return Err(format!("the picture is {size}, and the limit is {MOST_PIXELS} pixels"));
        }
        Ok(encoded)
    }

    /// Its size when it is upright.
    pub fn size(&self) -> Size {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let (width, height) = self.decoder.dimensions();
        match self.orientation {
            Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => {
                Size { width: height as usize, height: width as usize }
            }
            _ => Size { width: width as usize, height: height as usize },
        }
    }

    /// Those of grey, RGB or RGBA, whichever holds all that it has.
    pub fn channels(&self) -> usize {
        let colour = self.decoder.color_type();
        if colour.has_alpha() { 4 } else { colour.channel_count().into() }
    }

    /// The picture, turned upright as its EXIF data say.
    pub fn decode(self) -> Result<DynamicImage, String> {
        let mut picture = DynamicImage::from_decoder(self.decoder).map_err(damaged)?;
        picture.apply_orientation(self.orientation);
        Ok(picture)
    }
}
