//! A group as a tuning file gives it: `group 7; shared 2; rows 2; columns 48; slide; strips 24`, or `alone`.

use std::fmt;

use super::tiling::Shape;

/// The text for a node that starts no group.
const ALONE: &str = "alone";
const MOST_POSITIONS: i64 = 1 << 16;

/// What is done with a node and those that follow it.
#[derive(Clone, Copy, PartialEq)]
pub enum GroupSchedule {
    Alone,
    Group {
        /// How many computes run tile by tile.
        members: usize,
        /// How many of their outer axes the tiles divide.
        shared: usize,
        shape: Shape,
    },
}

impl fmt::Display for GroupSchedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Group { members, shared, shape } = self else { return f.write_str(ALONE) };
        write!(f, "group {members}; shared {shared}; rows {}", shape.rows)?;
        shape.columns.iter().try_for_each(|columns| write!(f, "; columns {columns}"))?;
        f.write_str(if shape.slides { "; slide" } else { "" })?;
        shape.strip.iter().try_for_each(|strip| write!(f, "; strips {strip}"))
    }
}

impl GroupSchedule {
    /// An error is words that follow "the schedule".
    pub fn parse(text: &str) -> Result<Self, String> {
        let words: Vec<&str> =
            text.split(|c: char| c == ';' || c.is_whitespace()).filter(|word| !word.is_empty()).collect();
        Self::read(&words).ok_or_else(|| {
            format!(
                "must be \"{ALONE}\" or as in \"group 3; shared 2; rows 8\", which may go on as in \
                 \"columns 64; slide; strips 24\", with sizes from 1 to {MOST_POSITIONS}"
            )
        })
    }

    fn read(words: &[&str]) -> Option<Self> {
        let size = |word: &str| word.parse().ok().filter(|size| (1..=MOST_POSITIONS).contains(size));
        let ["group", members, "shared", shared, "rows", rows, rest @ ..] = words else {
            return (words == [ALONE]).then_some(Self::Alone);
        };
        let mut shape = Shape::of_rows(size(rows)?);
        let mut rest = rest;
        while !rest.is_empty() {
            match rest {
                ["columns", columns, ..] if shape.columns.is_none() => shape.columns = Some(size(columns)?),
                ["strips", strip, ..] if shape.strip.is_none() => shape.strip = Some(size(strip)?),
                ["slide", ..] if !shape.slides => shape.slides = true,
                _ => return None,
            }
            rest = &rest[if rest[0] == "slide" { 1 } else { 2 }..];
        }
        Some(Self::Group { members: members.parse().ok()?, shared: shared.parse().ok()?, shape })
    }

    /// The schedules with the same members that are one step away, each with a word for what the step changes.
    pub fn neighbours(self) -> Vec<(&'static str, Self)> {
        let Self::Group { members, shared, shape } = self else { return Vec::new() };
        let near = |size: i64| {
            [size * 2, size / 2, size * 3 / 2, size * 2 / 3]
                .into_iter()
                .filter(|size| (1..=MOST_POSITIONS).contains(size))
        };
        let mut shapes: Vec<_> =
            near(shape.rows).map(|rows| ("group rows", Shape { rows, ..shape })).collect();
        let columns = shape.columns.into_iter().flat_map(near);
        shapes.extend(columns.map(|columns| ("group columns", Shape { columns: Some(columns), ..shape })));
        let strips = shape.strip.into_iter().flat_map(near);
        shapes.extend(strips.map(|strip| ("group strips", Shape { strip: Some(strip), ..shape })));
        shapes.push(("group slide", Shape { slides: !shape.slides, ..shape }));
        if shared > 1 && shape.columns.is_none() && !shape.slides {
            shapes.push(("group rows", Shape { rows: 2, columns: Some(shape.rows), ..shape }));
        }
        shapes.retain(|(_, other)| *other != shape);
        shapes.into_iter().map(|(kind, shape)| (kind, Self::Group { members, shared, shape })).collect()
    }
}
