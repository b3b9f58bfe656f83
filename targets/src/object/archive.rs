//! Makes one object a static library: in BSD's `ar` format for Apple's systems, and else in System V's,
//! which the linkers of Windows read too.

use std::io;

use crate::System;

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER_SIZE: usize = 60;
/// A name in BSD's format follows the header. With so many bytes, the contents are aligned to 8.
const BSD_NAME_SIZE: usize = 12;

/// All that goes before an object of `size` bytes: an index of the `names` that it defines, and its header.
pub fn preamble(system: System, names: &[String], size: usize) -> io::Result<Vec<u8>> {
    Ok(if system.is_apple() {
        let index = bsd_index(names);
        [MAGIC, &bsd_header("__.SYMDEF", index.len())?, &index, &bsd_header("model.o", size)?].concat()
    } else {
        let index = system_v_index(names);
        [MAGIC, &header("/", index.len())?, &index, &header("model.o/", size)?].concat()
    })
}

/// What follows the object, so that it ends at an even offset.
pub fn padding(size: usize) -> &'static [u8] {
    &b"\n"[..size % 2]
}

/// A count, the offset of the member that defines each symbol, and then their names.
fn system_v_index(names: &[String]) -> Vec<u8> {
    let mut text: Vec<u8> = names.iter().flat_map(|name| name.bytes().chain([0])).collect();
    text.resize(text.len().next_multiple_of(2), 0);
    let member = MAGIC.len() + HEADER_SIZE + 4 * (1 + names.len()) + text.len();
    let words = [names.len()].into_iter().chain(names.iter().map(|_| member));
    words.flat_map(|word| (word as u32).to_be_bytes()).chain(text).collect()
}

/// For each symbol, the offsets of its name and of its member, and then the names. Both lists follow their sizes.
fn bsd_index(names: &[String]) -> Vec<u8> {
    let mut text = Vec::new();
    let mut starts = Vec::new();
    for name in names {
        starts.push(text.len());
        text.extend(format!("_{name}\0").bytes());
    }
    text.resize(text.len().next_multiple_of(8), 0);
    let member = MAGIC.len() + HEADER_SIZE + BSD_NAME_SIZE + 8 * (1 + names.len()) + text.len();
    let entries = starts.into_iter().flat_map(|start| [start, member]);
    let words = [8 * names.len()].into_iter().chain(entries).chain([text.len()]);
    words.flat_map(|word| (word as u32).to_le_bytes()).chain(text).collect()
}

fn bsd_header(name: &str, size: usize) -> io::Result<Vec<u8>> {
    let header = header(&format!("#1/{BSD_NAME_SIZE}"), BSD_NAME_SIZE + size)?;
    Ok([header, format!("{name:\0<BSD_NAME_SIZE$}").into()].concat())
}

/// A member's header, with no time or owner, so that the bytes are reproducible.
fn header(name: &str, size: usize) -> io::Result<Vec<u8>> {
    let header = format!("{name:<16}{:<12}{:<6}{:<6}{:<8}{size:<10}`\n", 0, 0, 0, 644);
    if header.len() > HEADER_SIZE {
        return Err(io::Error::other("an archive cannot hold 10 GB or more: write a .o, or use --weights"));
    }
    Ok(header.into_bytes())
}
