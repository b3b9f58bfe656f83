//! The text form of a plan.

use olc_ir::Expr;
use olc_ir::graph::Graph;

use super::{Home, Kernel, Memory, Stage, Step};

struct Printer<'a> {
    graph: &'a Graph,
    memory: &'a Memory,
    text: String,
}

pub fn print(graph: &Graph, steps: &[Step], memory: &Memory) -> String {
    let mut printer = Printer { graph, memory, text: String::new() };
    for (number, slot) in memory.slots.iter().enumerate() {
        let sizes: Vec<String> = slot.sizes.iter().map(|size| graph.describe(size)).collect();
        printer.line(
            "",
            format!(
                "slot {number}: {} bytes{}",
                if sizes.is_empty() { "scratch".into() } else { sizes.join(" or ") },
                if slot.grows { ", from the arena" } else { "" }
            ),
        );
    }
    printer.steps(steps, "");
    printer.text
}

impl Printer<'_> {
    fn line(&mut self, indent: &str, line: impl AsRef<str>) {
        self.text.extend([indent, line.as_ref(), "\n"]);
    }

    fn name(&self, sym: olc_ir::Sym) -> String {
        self.graph.describe(&Expr::from(sym))
    }

    fn steps(&mut self, steps: &[Step], indent: &str) {
        let inner = format!("{indent}    ");
        for step in steps {
            match step {
                Step::Kernel(kernel) => self.kernel(kernel, indent),
                Step::Bind { buffer, sym } => self.line(indent, format!("{} = {buffer}", self.name(*sym))),
                Step::Assert { holds, .. } => {
                    self.line(indent, format!("assert {} >= 0", self.graph.describe_shape(holds)))
                }
                Step::If { cond, branches, .. } => {
                    self.line(indent, format!("if {cond}"));
                    self.steps(&branches[0], &inner);
                    self.line(indent, "else");
                    self.steps(&branches[1], &inner);
                }
                Step::Loop { condition, body, swaps, .. } => {
                    self.line(indent, format!("while {} >= 0", self.graph.describe(condition)));
                    self.steps(body, &inner);
                    swaps.iter().for_each(|[a, b]| self.line(&inner, format!("swap {a}, {b}")));
                }
                Step::Deliver => {}
            }
        }
    }

    fn kernel(&mut self, kernel: &Kernel, indent: &str) {
        let tiles: String = kernel
            .grid
            .iter()
            .map(|(sym, count)| format!(", {} < {}", self.name(*sym), self.graph.describe(count)))
            .collect();
        self.line(
            indent,
            format!("kernel {}{tiles}{}", kernel.kind, if kernel.parallel { ", parallel" } else { "" }),
        );
        let homes = kernel.buffers().into_iter().map(|buffer| match self.memory.homes[&buffer] {
            Home::Input(position) => format!("{buffer} input {position}"),
            Home::Output(position) => format!("{buffer} output {position}"),
            Home::Weights(_) => format!("{buffer} weights"),
            Home::Slot(slot) => format!("{buffer} slot {slot}"),
        });
        let scratch = kernel
            .scratch
            .iter()
            .map(|(buffer, elements)| format!("{buffer} scratch[{}]", self.graph.describe(elements)));
        let inner = format!("{indent}  ");
        self.line(&inner, homes.chain(scratch).collect::<Vec<_>>().join(", "));
        self.stages(&kernel.stages, &inner);
    }

    fn stages(&mut self, stages: &[Stage], indent: &str) {
        for stage in stages {
            match stage {
                Stage::Nest(nest) => {
                    self.line(indent, self.graph.describe_compute(&nest.compute, indent).trim_end());
                    self.line(indent, format!("  schedule: {}", nest.schedule));
                }
                Stage::Sort(sort) => self.line(indent, format!("{} = sort {}", sort.output, sort.keys)),
                Stage::Repeat { sym, count, stages } => {
                    self.line(indent, format!("for {} < {}", self.name(*sym), self.graph.describe(count)));
                    self.stages(stages, &format!("{indent}  "));
                }
                Stage::Bind { sym, buffer, position } => {
                    self.line(indent, format!("{} = {buffer}[{position}]", self.name(*sym)))
                }
            }
        }
    }
}
