//! Names for the places in the list of passes.

use std::fmt;
use std::str::FromStr;

use super::list::PIPELINE;

/// One place in the list. It is written as its pass's name, and as `share:2` for that pass's second place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occurrence(pub(super) usize);

impl Occurrence {
    /// In the order in which they run.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..PIPELINE.len()).map(Self)
    }

    pub fn pass(self) -> &'static str {
        PIPELINE[self.0].name
    }

    /// Which of its pass's places it is, from 1.
    pub fn ordinal(self) -> usize {
        PIPELINE[..=self.0].iter().filter(|pass| pass.name == self.pass()).count()
    }
}

impl fmt::Display for Occurrence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ordinal() {
            1 => f.write_str(self.pass()),
            ordinal => write!(f, "{}:{ordinal}", self.pass()),
        }
    }
}

impl FromStr for Occurrence {
    /// Says which there are.
    type Err = String;

    fn from_str(label: &str) -> Result<Self, String> {
        let (name, ordinal) = label.split_once(':').unwrap_or((label, "1"));
        let places: Vec<Self> = Self::all().filter(|place| place.pass() == name).collect();
        if places.is_empty() {
            let names: Vec<&str> = Self::all().filter(|place| place.ordinal() == 1).map(Self::pass).collect();
            return Err(format!("the passes are {}", names.join(", ")));
        }
        let found = ordinal.parse::<usize>().ok().and_then(|ordinal| places.get(ordinal.checked_sub(1)?));
        found.copied().ok_or_else(|| match places.len() {
            1 => format!("{name} runs once"),
            count => format!("{name} runs {count} times, which are {name}:1 to {name}:{count}"),
        })
    }
}
