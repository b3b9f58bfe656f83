//! Makes identifiers, for C and for Rust, from any text.

/// The ASCII letters and digits of `text`, with one underscore for each gap, starting with a letter.
pub(crate) fn identifier(text: &str, fallback: &str) -> String {
    let mut words: Vec<_> =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
    if words.first().is_none_or(|word| word.starts_with(|c: char| c.is_ascii_digit())) {
        words.insert(0, fallback);
    }
    words.join("_")
}
