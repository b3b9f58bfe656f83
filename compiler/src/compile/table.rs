//! Fills in the options that a pipeline's `[target]` table has defaults for.

use olc_image::Target as Table;
use olc_targets::{Platform, Target};

use super::CompileOptions;

const NATIVE: &str = "native";

impl CompileOptions {
    /// Takes the table's triple and its CPUs, unless these options have their own.
    ///
    /// The CPU `native` stands for this machine, whatever the table's triple. Under a triple of another
    /// architecture, the table's CPUs mean nothing, and are left out.
    pub(crate) fn or_table(&self, table: &Table) -> Self {
        let mut options = self.clone();
        let is_native = self.cpu.iter().flat_map(|list| list.split(',')).any(|name| name.trim() == NATIVE);
        if options.triple.is_none() && !is_native {
            options.triple = table.triple.as_ref().map(|triple| triple.value.clone());
        }
        if let (None, Ok(platform)) = (&options.cpu, options.platform()) {
            let names = table.cpus.iter().map(|cpu| cpu.value.as_str());
            let names: Vec<&str> = names.filter(|name| Target::on(platform, name).is_ok()).collect();
            options.cpu = (!names.is_empty()).then(|| names.join(","));
        }
        options
    }

    /// Like [`Self::or_table`], for code that is to run in this process: it takes only what can.
    pub(crate) fn or_table_here(&self, table: &Table) -> Self {
        let triple = self.triple.clone().unwrap_or_else(|| Platform::host().to_string());
        let options = self.clone().target(triple).or_table(table);
        let lacks_cpus =
            options.resolve().is_ok_and(|target| target.platform().is_host() && !target.runs_here());
        if self.cpu.is_none() && lacks_cpus { options.cpu(NATIVE) } else { options }
    }
}
