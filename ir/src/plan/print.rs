//! Prints a plan: its steps first, and then the buffers, the memory and the graph that they refer to.

use std::collections::BTreeMap;
use std::fmt;

use super::{Buffer, BufferInfo, Encoding, Group, Kernel, Memory, Nest, Plan, Space, Stage, Step, Work};
use crate::graph::Value;
use crate::text::{Constants, Printer, Record, join, print_rows};

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text(Constants::Small))
    }
}

impl Plan {
    /// The text that [`Self::parse`] reads.
    pub fn to_text(&self, constants: Constants) -> String {
        let printer = &mut Printer::new(&self.symbols, constants);
        self.print_steps(&self.steps, printer);
        let steps = printer.take();
        self.print_buffers(printer);
        let buffers = printer.take();
        self.print_memory(printer);
        let memory = printer.take();
        self.graph.print(printer);
        let graph = printer.take();

        // Symbols are declared in the sections that are read first, once all their uses have been seen.
        let shared = self.graph.symbols.len();
        let buffers = printer.symbol_declarations(shared..self.symbols.len()) + &buffers;
        let graph = printer.symbol_declarations(0..shared) + &graph;
        for (heading, section) in [("buffers", buffers), ("memory", memory), ("graph", graph)] {
            printer.line("");
            printer.block(heading, |printer| printer.lines(&section));
        }
        steps + &printer.take()
    }

    fn print_steps(&self, steps: &[Step], printer: &mut Printer) {
        steps.iter().for_each(|step| self.print_step(step, printer));
    }

    fn print_step(&self, step: &Step, printer: &mut Printer) {
        match step {
            Step::Kernel(kernel) => self.print_kernel(kernel, printer),
            Step::Bind { buffer, sym } => printer.line(format!("bind {} = {buffer}", printer.show(sym))),
            Step::Keep { buffer, sym } => printer.line(format!("keep {} = {buffer}", printer.show(sym))),
            Step::Assert { holds, failure } => printer.line(printer.assertion(holds, failure)),
            Step::If { cond, branches, sizes } => printer.block(format!("if {cond}"), |printer| {
                sizes.iter().for_each(|size| printer.line(format!("size {}", printer.show(size))));
                printer.block("then", |printer| self.print_steps(&branches[0], printer));
                printer.block("else", |printer| self.print_steps(&branches[1], printer));
            }),
            Step::Loop { counters, condition, body, swaps } => {
                printer.block(format!("while {}", printer.condition(condition)), |printer| {
                    counters
                        .iter()
                        .for_each(|counter| printer.line(format!("counter {}", printer.show(counter))));
                    printer.block("do", |printer| self.print_steps(body, printer));
                    swaps
                        .iter()
                        .for_each(|swap| printer.line(format!("swap {}", swap.print_fields(printer))));
                });
            }
            Step::Deliver => printer.line("deliver"),
        }
    }

    fn print_kernel(&self, kernel: &Kernel, printer: &mut Printer) {
        let Kernel {
            work,
            grid,
            parallel,
            stages,
            scratch,
            writes,
            appends,
            copies,
            kinds: _,
            sources,
            cost,
        } = kernel;
        self.graph.print_sources(sources, printer);
        let tiles = if grid.is_empty() { String::new() } else { format!(" {}", printer.show(grid)) };
        let heading = format!("kernel {}{tiles}{}", kernel.kind(), if *parallel { ", parallel" } else { "" });
        printer.block(heading, |printer| {
            printer.line(format!(
                "# {}",
                join(kernel.buffers().into_iter().map(|buffer| self.describe_home(buffer)))
            ));
            stages.iter().for_each(|stage| print_stage(stage, printer));
            print_work(work, printer);
            let rows = print_rows!(printer; writes, appends, copies, scratch, cost);
            printer.block("effects", |printer| printer.lines(&rows));
        });
    }

    /// Where a buffer lies, as far as that has been planned.
    fn describe_home(&self, buffer: Buffer) -> String {
        match self.memory.slot_of.get(&buffer) {
            Some(slot) => format!("{buffer} slot {slot}"),
            None => format!("{buffer} {}", space(&self.buffers[buffer].space)),
        }
    }

    fn print_buffers(&self, printer: &mut Printer) {
        let constants = self.views.iter().filter(|(tensor, _)| self.graph.is_constant(**tensor));
        let holders: BTreeMap<Buffer, Value> =
            constants.map(|(&tensor, view)| (view.buffer, tensor)).collect();
        for (buffer, info) in &self.buffers {
            let BufferInfo { dtype, elements, space: own, encoding } = info;
            let declaration = format!("{buffer}: {dtype}[{}] {}", printer.show(elements), space(own));
            match (encoding, info.constant(), holders.get(&buffer)) {
                (Encoding::Packed(body), ..) => body.print(&format!("{declaration}, packed by "), printer),
                (Encoding::Plain, Some(_), Some(tensor)) => {
                    printer.line(format!("{declaration} of {tensor}"))
                }
                (Encoding::Plain, Some(constant), None) => {
                    let count = elements.as_const().map_or(usize::MAX, |count| count as usize);
                    printer.line(declaration + &printer.contents(count, || constant.tensor()));
                }
                (Encoding::Plain, None, _) => printer.line(declaration),
            }
        }
        for (tensor, view) in &self.views {
            printer.line(format!("view {tensor}: {}", view.print_fields(printer)));
        }
    }

    fn print_memory(&self, printer: &mut Printer) {
        let Memory {
            slots,
            slot_of,
            weight_offsets,
            extended,
            scratch,
            late_scratch,
            symbols,
            holds_derived_sizes,
        } = &self.memory;
        let rows = print_rows!(printer;
            slots, slot_of, weight_offsets, extended, scratch, late_scratch, symbols, holds_derived_sizes
        );
        printer.lines(&rows);
    }
}

fn space(space: &Space) -> String {
    match space {
        Space::Input(position) => format!("input {position}"),
        Space::Output(position) => format!("output {position}"),
        Space::Weights(_) => "weights".into(),
        Space::Workspace => "workspace".into(),
        Space::Scratch => "scratch".into(),
    }
}

fn print_work(work: &Work, printer: &mut Printer) {
    match work {
        Work::Nest => {}
        Work::Group(Group { members, views, slides, strips }) => {
            let rows = print_rows!(printer; members, views, slides, strips);
            printer.block("group", |printer| printer.lines(&rows));
        }
        Work::Attention { body, origin } => {
            body.print("attention ", printer);
            printer.line(format!("origin {}", printer.show(&**origin)));
        }
        Work::Routine(node) => printer.line(format!("routine {node}")),
    }
}

fn print_stage(stage: &Stage, printer: &mut Printer) {
    match stage {
        Stage::Nest(nest) => print_nest(nest, printer),
        Stage::Routine(routine) => printer.line(printer.show(&**routine)),
        Stage::Repeat { sym, count, stages } => {
            let heading = format!("for {} < {}", printer.show(sym), printer.show(count));
            printer.block(heading, |printer| stages.iter().for_each(|stage| print_stage(stage, printer)));
        }
        Stage::Let { sym, value } => {
            printer.line(format!("let {} = {}", printer.show(sym), printer.show(value)))
        }
        Stage::Bind { sym, buffer, position } => {
            printer.line(format!("bind {} = {buffer}[{position}]", printer.show(sym)))
        }
    }
}

fn print_nest(nest: &Nest, printer: &mut Printer) {
    let Nest {
        body,
        origin,
        sequential,
        queries,
        key,
        schedule,
        loops,
        lane_bytes,
        fields,
        contraction,
        microkernels,
        packed,
        prefetches,
    } = nest;
    // These come first, so that the body names the scalars that they mention.
    let rows = print_rows!(printer;
        loops, lane_bytes, sequential, queries, fields, contraction, microkernels, packed, prefetches, origin, key
    );
    body.print("", printer);
    printer.block(format!("schedule: {schedule}"), |printer| printer.lines(&rows));
}
