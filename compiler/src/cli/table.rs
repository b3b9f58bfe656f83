//! Aligned tables, and numbers in units that suit their size.

use std::fmt;

/// Columns under headings. One whose heading starts with `>` is aligned to the right.
pub struct Table {
    right: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        let right = headings.iter().map(|heading| heading.starts_with('>')).collect();
        Self {
            right,
            rows: vec![headings.iter().map(|heading| heading.trim_start_matches('>').into()).collect()],
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell)).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.right.len()).map(width).collect();
        for row in &self.rows {
            let cells = row.iter().zip(&widths).zip(&self.right);
            let line: String = cells
                .map(|((cell, width), &right)| match right {
                    true => format!("{cell:>width$}  "),
                    false => format!("{cell:width$}  "),
                })
                .collect();
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// Escapes control characters, so that a name from a model cannot command the terminal or reverse a line.
pub fn printable(text: &str) -> String {
    let is_control =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_control(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Three significant digits, in the largest of `units`, each `base` times the last, that fits.
fn scaled(mut value: f64, base: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= base && unit + 1 < units.len() {
        value /= base;
        unit += 1;
    }
    let decimals = if unit == 0 { 0 } else { usize::from(value < 100.0) + usize::from(value < 10.0) };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn duration(seconds: f64) -> String {
    scaled(seconds * 1e9, 1000.0, &["ns", "us", "ms", "s"])
}

pub fn size(bytes: usize) -> String {
    scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB"])
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// As in `1 kernel` and `2 kernels`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// At most `shown` of the words, and how many more there are, as in `Conv Add +2`.
pub fn abridged(words: &[&str], shown: usize) -> String {
    match words.split_at_checked(shown) {
        Some((first, rest)) if !rest.is_empty() => format!("{} +{}", first.join(" "), rest.len()),
        _ => words.join(" "),
    }
}

/// A cell that may have no value.
pub fn or_dash<T>(value: Option<T>, text: impl FnOnce(T) -> String) -> String {
    value.map_or("-".into(), text)
}
