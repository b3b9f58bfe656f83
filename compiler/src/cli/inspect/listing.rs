//! The values of `--emit`.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};
use olc_passes::Occurrence;

use crate::Stage;

#[derive(Clone, Copy)]
pub enum Listing {
    /// The graph as it is imported.
    Import,
    Stage(Stage),
    After(Occurrence),
}

const STAGES: [(&str, Listing); 6] = [
    ("import", Listing::Import),
    ("graph", Listing::Stage(Stage::Graph)),
    ("plan", Listing::Stage(Stage::Plan)),
    ("kernel", Listing::Stage(Stage::Kernel)),
    ("clif", Listing::Stage(Stage::Clif)),
    ("asm", Listing::Stage(Stage::Asm)),
];

fn parse(name: &str) -> Result<Listing, String> {
    if let Some(&(_, listing)) = STAGES.iter().find(|(stage, _)| *stage == name) {
        return Ok(listing);
    }
    let stages = STAGES.map(|(stage, _)| stage).join(", ");
    name.parse().map(Listing::After).map_err(|passes| format!("the stages are {stages}, and {passes}"))
}

/// Reads a [`Listing`], and tells shells the names to complete.
#[derive(Clone)]
pub struct ListingParser;

impl TypedValueParser for ListingParser {
    type Value = Listing;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Listing, clap::Error> {
        parse.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let passes = Occurrence::all().filter(|place| place.ordinal() == 1).map(Occurrence::pass);
        Some(Box::new(STAGES.iter().map(|(stage, _)| *stage).chain(passes).map(PossibleValue::new)))
    }
}
