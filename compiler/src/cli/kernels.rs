//! `olc kernels`: the inventory of kernels.

use serde_json::{Value, json};

use super::table::{Table, counted};
use super::{Verdict, note, say};
use crate::{Inventory, KernelRow, LibmRow, Result};

/// List the kernels of every operator, for each target and element type
#[derive(clap::Args)]
pub struct Kernels {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the manual's page of operators
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Fail if a row is missing, duplicated or unclassified; alone, it prints only a count
    #[arg(long)]
    check: bool,
}

const COLUMNS: [&str; 6] = ["domain", "operator", "target", "dtype", "implementation", "state"];

fn cells(row: &KernelRow) -> [String; 6] {
    let KernelRow { domain, operator, target, dtype, implementation, state } = row;
    [
        domain.to_string(),
        operator.to_string(),
        target.to_string(),
        dtype.to_string(),
        implementation.clone(),
        state.to_string(),
    ]
}

fn libm_json(LibmRow { domain, operator, dtype, functions }: &LibmRow) -> Value {
    json!({"domain": domain, "operator": operator, "dtype": dtype.to_string(), "functions": functions})
}

impl Kernels {
    pub fn execute(self) -> Result<Verdict> {
        let inventory = Inventory::derive()?;
        let Inventory { rows, libm, problems } = &inventory;
        say(if self.json {
            let rows = rows.iter().map(|row| Value::from_iter(COLUMNS.into_iter().zip(cells(row))));
            let libm = Value::from_iter(libm.iter().map(libm_json));
            format!("{:#}", json!({"rows": Value::from_iter(rows), "libm": libm, "problems": problems}))
        } else if self.markdown {
            inventory.markdown()
        } else if self.check {
            format!("{}, {}", counted(rows.len(), "row"), counted(problems.len(), "problem"))
        } else {
            let mut table = Table::new(&COLUMNS);
            rows.iter().for_each(|row| table.row(cells(row)));
            table.to_string()
        })?;
        let severity = if self.check { "error" } else { "warning" };
        problems.iter().for_each(|problem| note(format_args!("{severity}: {problem}")));
        Ok(if self.check && !problems.is_empty() { Verdict::Failed } else { Verdict::Passed })
    }
}
