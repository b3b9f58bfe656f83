//! Cuts a listing down to what a file test is about.

use olc_ir::kernel::Program;
use olc_passes::Ir;
use olc_targets::Target;

/// The entry point and its helpers, which are long and much the same in every program.
const ENTRY_POINT: &str = "entry-point";

pub struct Filter<'a> {
    /// The first words of the lines to leave out, with what is indented under them, or [`ENTRY_POINT`].
    pub hidden: Vec<&'a str>,
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

impl Filter<'_> {
    fn shows_function(&self, name: &str) -> bool {
        let is_kernel =
            name.strip_prefix("model_k").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        is_kernel || !self.hidden.contains(&ENTRY_POINT)
    }

    pub fn listing(&self, ir: &Ir) -> String {
        match ir {
            Ir::Program(program) => {
                let functions =
                    program.functions.values().filter(|function| self.shows_function(&function.name));
                functions.map(ToString::to_string).collect::<Vec<_>>().join("\n")
            }
            Ir::Graph(_) | Ir::Plans(_) => self.lines(&ir.to_string()),
        }
    }

    pub fn assembly(&self, program: &Program, target: &Target) -> Result<String, String> {
        let text = olc_targets::assembly(program, std::slice::from_ref(target))
            .map_err(|error| error.to_string())?;
        Ok(self.lines(&text))
    }

    fn lines(&self, text: &str) -> String {
        let mut shown = String::new();
        let mut hidden_heading = None;
        for line in text.lines() {
            let is_inside = |&heading: &usize| indentation(line) > heading || line.trim() == "]";
            let first_word = line.trim_start().split([' ', ':']).next().unwrap_or_default();
            hidden_heading = hidden_heading
                .filter(is_inside)
                .or(self.hidden.contains(&first_word).then(|| indentation(line)));
            if hidden_heading.is_none() && !(line.is_empty() && shown.ends_with("\n\n")) {
                shown += line.trim_end();
                shown += "\n";
            }
        }
        format!("{}\n", shown.trim_end())
    }
}
