//! Writes a static library of one object, in the System V `ar` format.

use std::io;

use crate::image::Image;
use crate::object_file::write_image;
use crate::{Error, Weights};

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER_SIZE: usize = 60;

/// Writes the object of [`write_object`](crate::write_object) in an archive with a symbol index.
pub fn write_archive(image: &Image, weights: &dyn Weights, out: &mut dyn io::Write) -> Result<(), Error> {
    let index = symbol_index(image);
    let preamble =
        |size| Ok([MAGIC, &header("/", index.len())?, &index, &header("model.o/", size)?].concat());
    if write_image(image, weights, &preamble, out)? % 2 == 1 {
        out.write_all(b"\n")?;
    }
    Ok(())
}

/// A count, the offset of the member that defines each symbol, and then their names.
fn symbol_index(image: &Image) -> Vec<u8> {
    let exported: Vec<_> = image.functions.iter().filter(|function| function.exported).collect();
    let mut names: Vec<u8> = exported.iter().flat_map(|function| function.name.bytes().chain([0])).collect();
    names.resize(names.len().next_multiple_of(2), 0);
    let member = MAGIC.len() + HEADER_SIZE + 4 * (1 + exported.len()) + names.len();
    let words = [exported.len()].into_iter().chain(exported.iter().map(|_| member));
    words.flat_map(|word| (word as u32).to_be_bytes()).chain(names).collect()
}

/// A member's header, with no time or owner, so that the bytes are reproducible.
fn header(name: &str, size: usize) -> io::Result<Vec<u8>> {
    let header = format!("{name:<16}{:<12}{:<6}{:<6}{:<8}{size:<10}`\n", 0, 0, 0, 644);
    if header.len() > HEADER_SIZE {
        return Err(io::Error::other("an archive cannot hold 10 GB or more: write a .o instead"));
    }
    Ok(header.into_bytes())
}
