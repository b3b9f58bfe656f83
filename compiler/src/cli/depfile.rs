//! The rule, in the syntax that Make and Ninja share, that lists what an output was made from.

use std::path::Path;

use crate::{Error, Result};

/// They make a rule an assignment or a pattern, and have no escape that Ninja knows.
const NOT_IN_TARGETS: &[u8] = b"=%";

/// As `cc -MD -MP` writes: each source also gets an empty rule, so that Make can do without one
/// that a newer model no longer has.
pub fn rule(output: &Path, sources: &[&Path]) -> Result<Vec<u8>> {
    if let Some(&byte) = bytes(output).iter().find(|byte| NOT_IN_TARGETS.contains(byte)) {
        return Err(unwritable(output, byte));
    }
    let mut rule = [&escaped(output)?[..], b":"].concat();
    let mut empty_rules = Vec::new();
    // Make reads `=` as an assignment in the first word after the colon, but not in later ones.
    if sources.first().is_some_and(|first| bytes(first).contains(&b'=')) {
        rule.extend(if cfg!(windows) { " NUL" } else { " /dev/null" }.bytes());
    }
    for source in sources {
        let name = escaped(source)?;
        rule.extend([b" \\\n  ", &name[..]].concat());
        if can_be_target(source) {
            empty_rules.extend([b"\n", &name[..], b":\n"].concat());
        }
    }
    Ok([rule, b"\n".into(), empty_rules].concat())
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

/// Make would take a name such as `.IGNORE` for a directive.
fn can_be_target(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    !name.starts_with(b".") && !bytes(path).iter().any(|byte| NOT_IN_TARGETS.contains(byte))
}

/// A model names its own data files, so no name may be able to start a recipe or another rule.
fn escaped(path: &Path) -> Result<Vec<u8>> {
    let name = bytes(path);
    let mut text = Vec::new();
    for (position, &byte) in name.iter().enumerate() {
        match byte {
            b';' | b'|' | 0..b' ' => return Err(unwritable(path, byte)),
            b'=' if matches!(name[..position], [] | [b'+' | b'?' | b'!']) => {
                return Err(unwritable(path, byte));
            }
            b'\\' if name.get(position + 1).is_none_or(|next| b" #:=".contains(next)) => {
                return Err(unwritable(path, byte));
            }
            // Make and Ninja know a drive's letter.
            b':' if cfg!(windows) && position == 1 => text.push(byte),
            b' ' | b'#' | b':' => text.extend([b'\\', byte]),
            b'$' => text.extend(b"$$"),
            _ => text.push(byte),
        }
    }
    Ok(text)
}

fn unwritable(path: &Path, byte: u8) -> Error {
    Error::InvalidOption(format!(
        "--depfile: Make cannot read the {:?} in {path:?}\n  help: rename that file or folder",
        char::from(byte)
    ))
}
