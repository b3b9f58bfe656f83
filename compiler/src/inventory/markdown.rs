//! The inventory as a page, with the rows that differ only in type or target on one line.

use std::collections::{BTreeMap, BTreeSet};

use super::{Inventory, KernelRow, LibmRow};

const INTRODUCTION: &str = "\
# Operators

`olc kernels --markdown` writes this page. It plans a small model of each operator for every element
type and target, and lists the kernels that result. `olc kernels` prints the same rows one by one,
`--json` prints them for programs, and `--check` fails if one is missing, duplicated or unclassified.
In Rust, that is `olc::Inventory::derive`. After a change, `OLC_BLESS=1 cargo test inventory` rewrites the page.

The types are those that olc accepts for the operator's data, and may be more than ONNX allows. In a
real model, kernels fuse across operators, and a `copy` usually becomes addressing. `a+b` is one kernel
that works in tiles. Each kernel has one state:

| State | Meaning |
|---|---|
| `calibratable` | [`olc tune`](tuning.md) searches its schedule. Kernels with no state beside them are these. |
| `tunable` | A tuning file can override its schedule. |
| `parallel_fixed_policy` | It has no schedule, and a fixed rule shares it between threads. |
| `serial` | It has no schedule, and runs on one thread. |
";

const LIBM_INTRODUCTION: &str = "
## The maths library

These operators call the C maths library for data of these types. A model without them links with
[no library at all](targets.md#without-a-c-library). The table is that of the small models, so a real node may differ:
`DFT` and `STFT` call `cos` if the length of the transform is open, and a node whose inputs are constants calls nothing.
For one model, `olc inspect` and the header give the exact list.

| Operator | Types | Functions |
|---|---|---|
";

fn joined<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

fn kernel(row: &KernelRow) -> String {
    match row.state {
        super::KernelState::Calibratable => row.implementation.clone(),
        state => format!("{} (`{state}`)", row.implementation),
    }
}

/// The table's lines for the rows of one operator.
fn lines(rows: &[KernelRow], every_target: &BTreeSet<&str>) -> String {
    let mut targets = BTreeMap::<_, BTreeSet<&str>>::new();
    for same in rows.chunk_by(|a, b| (a.target, a.dtype) == (b.target, b.dtype)) {
        let kernels = same.iter().map(kernel).collect::<Vec<_>>().join(", ");
        targets.entry((same[0].dtype.0.name(), kernels)).or_default().insert(same[0].target);
    }
    let mut types = BTreeMap::<_, Vec<&str>>::new();
    for ((dtype, kernels), targets) in targets {
        let targets = if targets == *every_target { "all".into() } else { joined(targets) };
        types.entry((kernels, targets)).or_default().push(dtype);
    }
    let line = |((kernels, targets), types)| {
        format!("| {} | {} | {targets} | {kernels} |\n", rows[0].operator, joined(types))
    };
    types.into_iter().map(line).collect()
}

/// The lines of the table of the maths library, for the rows of one operator.
fn libm_lines(rows: &[LibmRow]) -> String {
    let mut types = BTreeMap::<_, Vec<&str>>::new();
    for row in rows {
        types.entry(row.functions.join(", ")).or_default().push(row.dtype.0.name());
    }
    let LibmRow { domain, operator, .. } = rows[0];
    let name = if domain == "ai.onnx" { operator.into() } else { format!("{operator} ({domain})") };
    types
        .into_iter()
        .map(|(functions, types)| format!("| {name} | {} | {functions} |\n", joined(types)))
        .collect()
}

impl Inventory {
    pub(crate) fn markdown(&self) -> String {
        let targets: BTreeSet<_> = self.rows.iter().map(|row| row.target).collect();
        let mut page = format!("{INTRODUCTION}\nThe targets are {}.\n", joined(targets.iter().copied()));
        for domain in self.rows.chunk_by(|a, b| a.domain == b.domain) {
            page += &format!(
                "\n## {}\n\n| Operator | Types | Targets | Kernels |\n|---|---|---|---|\n",
                domain[0].domain
            );
            page.extend(domain.chunk_by(|a, b| a.operator == b.operator).map(|rows| lines(rows, &targets)));
        }
        page += LIBM_INTRODUCTION;
        page.extend(
            self.libm.chunk_by(|a, b| (a.domain, a.operator) == (b.domain, b.operator)).map(libm_lines),
        );
        page
    }
}
