//! Prints a graph.

use std::collections::BTreeSet;
use std::fmt;

use super::syntax::usual_code;
use super::{Compute, Constant, Graph, If, Loop, Node, Op, Port, Region, Source, Value, walk};
use crate::text::{Constants, Printer, Record, join, quote_bytes, quote_unless_word};

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text(Constants::Small))
    }
}

impl Graph {
    /// The text that [`Self::parse`] reads.
    pub fn to_text(&self, constants: Constants) -> String {
        let mut printer = Printer::new(&self.symbols, constants);
        self.print(&mut printer);
        printer.symbol_declarations(0..self.symbols.len()) + &printer.take()
    }

    /// A compute as a heading and indented lines, for messages.
    pub fn describe_compute(&self, compute: &Compute) -> String {
        let mut printer = Printer::new(&self.symbols, Constants::Small);
        compute.print("", &mut printer);
        printer.take()
    }

    /// All but the declarations of symbols.
    pub(crate) fn print(&self, printer: &mut Printer) {
        for port in &self.inputs {
            let declaration = self.declaration(port.value, printer);
            printer.line(format!("input {:?} {declaration}{}", port.name, self.port_details(port, printer)));
        }
        self.print_run_symbols(printer);
        self.used_constants().into_iter().for_each(|value| self.print_constant(value, printer));
        self.nodes.iter().for_each(|node| self.print_node(node, printer));
        for port in &self.outputs {
            printer.line(format!(
                "output {:?} {}{}",
                port.name,
                port.value,
                self.port_details(port, printer)
            ));
        }
        for (input, output) in &self.state {
            printer.line(format!("state input {input} output {output}"));
        }
        if let Some(paging) = &self.paging {
            printer.line(format!("paging {}", paging.print_fields(printer)));
        }
        for directive in &self.directives {
            // A result that has been taken into its readers is declared nowhere.
            let mut shown = directive.clone();
            shown
                .results
                .retain(|result| self.nodes.iter().any(|node| node.outputs().contains(&result.tensor)));
            printer.line(format!("directive {}", shown.print_fields(printer)));
        }
        self.failures.iter().for_each(|(failure, message)| printer.line(format!("{failure} = {message:?}")));
        if !self.ties.is_empty() {
            printer.line(format!("ties {}", join(&self.ties)));
        }
        if let Some(general) = &self.general {
            let text = general.to_text(printer.constants());
            printer.block("general", |printer| printer.lines(&text));
        }
    }

    /// The symbols that have their values before the first node, beside the inputs' sizes.
    fn print_run_symbols(&self, printer: &mut Printer) {
        if let Some(seed) = &self.seed {
            printer.line(format!("seed {}", printer.show(seed)));
        }
        if let Some(text) = &self.text {
            printer.line(format!("text {} = {}", printer.show(&text.address), quote_bytes(&text.bytes)));
        }
        for (sym, definition) in &self.derived {
            printer.line(format!("size {} = {}", printer.show(sym), printer.show(definition)));
        }
    }

    fn declaration(&self, value: Value, printer: &Printer) -> String {
        format!("{value}: {}{}", self.values[value].dtype, printer.show(&self.values[value].shape))
    }

    /// How a port differs from its tensor.
    fn port_details(&self, port: &Port, printer: &Printer) -> String {
        let info = &self.values[port.value];
        let details = [
            (port.code != usual_code(info.dtype)).then(|| format!(" code {}", port.code)),
            port.packed_bits.map(|bits| format!(" bits {bits}")),
            (port.shape != info.shape).then(|| format!(" shape {}", printer.show(&port.shape))),
            (!port.absent.is_empty()).then(|| format!(" absent {}", printer.show(&port.absent))),
            port.labels.as_ref().map(|labels| format!(" labels {}", printer.show(labels))),
        ];
        details.into_iter().flatten().collect()
    }

    fn used_constants(&self) -> BTreeSet<Value> {
        let mut used: BTreeSet<Value> = self.outputs.iter().map(|port| port.value).collect();
        walk(&self.nodes, &mut |node| {
            used.extend(
                node.operands().iter().chain(node.regions().iter().flat_map(|region| &region.results)),
            );
        });
        used.retain(|&value| self.is_constant(value));
        used
    }

    fn print_constant(&self, value: Value, printer: &mut Printer) {
        let info = &self.values[value];
        let Some(constant) = &info.constant else { return };
        let count = info.count().as_const().map_or(usize::MAX, |count| count as usize);
        let derived = if let Constant::Derived(_) = constant { " derived" } else { "" };
        let contents = printer.contents(count, || constant.tensor());
        printer.line(format!("constant {}{derived}{contents}", self.declaration(value, printer)));
    }

    /// The line that says where the next node or kernel came from, if it came from anywhere.
    pub(crate) fn print_sources(&self, sources: &[Source], printer: &mut Printer) {
        let describe = |&source: &Source| {
            let info = &self.sources[source];
            format!("@{} {} {:?}", source.as_u32(), quote_unless_word(&info.operator), info.name)
        };
        if !sources.is_empty() {
            printer.line(join(sources.iter().map(describe)));
        }
    }

    fn print_node(&self, node: &Node, printer: &mut Printer) {
        self.print_sources(&node.sources, printer);
        let outputs = join(node.outputs().into_iter().map(|value| self.declaration(value, printer)));
        let prefix = if outputs.is_empty() { outputs } else { outputs + " = " };
        let flag = |is_set: bool, word: &str| if is_set { format!(" {word}") } else { String::new() };
        let operation = match &node.op {
            Op::Compute(compute) => return compute.print(&prefix, printer),
            Op::If(choice) => return self.print_if(&prefix, choice, printer),
            Op::Loop(repeat) => return self.print_loop(&prefix, repeat, printer),
            Op::Forest { features, forest, kind, .. } => {
                let heading = format!("{prefix}forest {features} by {}", printer.show(kind));
                return printer.block(heading, |printer| forest.print(printer));
            }
            Op::QuantisedProduct(product) => format!(
                "quantised_product {}{} by {} from column {}",
                product.rows,
                flag(product.rounds_rows, "rounded"),
                printer.show(&product.weights),
                printer.show(&product.first_column),
            ),
            Op::Concat { parts, axis, .. } => format!("concat {} on axis {axis}", join(parts)),
            Op::Sort { keys, axis, descending, .. } => {
                format!("sort {keys} on axis {axis}{}", flag(*descending, "descending"))
            }
            Op::Suppress(op) => format!("suppress {}{}", join(node.operands()), flag(op.centred, "centred")),
            Op::Fourier { signal, inverse, .. } => format!("fourier {signal}{}", flag(*inverse, "inverse")),
            Op::Bind { value, sym } => format!("bind {} = {value}", printer.show(sym)),
            Op::Keep { value, sym } => format!("keep {} = {value}", printer.show(sym)),
            Op::Assert { holds, failure } => printer.assertion(holds, failure),
        };
        printer.line(prefix + &operation);
    }

    fn print_if(&self, prefix: &str, choice: &If, printer: &mut Printer) {
        printer.block(format!("{prefix}if {}", choice.cond), |printer| {
            choice.sizes.iter().for_each(|size| printer.line(format!("size {}", printer.show(size))));
            self.print_region("then", &choice.branches[0], printer);
            self.print_region("else", &choice.branches[1], printer);
        });
    }

    fn print_loop(&self, prefix: &str, repeat: &Loop, printer: &mut Printer) {
        printer.block(format!("{prefix}while {}", printer.condition(&repeat.condition)), |printer| {
            repeat
                .counters
                .iter()
                .for_each(|counter| printer.line(format!("counter {}", printer.show(counter))));
            for carried in &repeat.carried {
                printer.line(format!(
                    "carry {} = {}",
                    self.declaration(carried.param, printer),
                    carried.init
                ));
            }
            if repeat.rows_settle {
                printer.line("rows_settle");
            }
            for joined in &repeat.joined {
                printer.line(format!("join on axis {} at {}", joined.axis, printer.show(&joined.start)));
            }
            self.print_region("do", &repeat.body, printer);
        });
    }

    fn print_region(&self, heading: &str, region: &Region, printer: &mut Printer) {
        printer.block(heading, |printer| {
            region.nodes.iter().for_each(|node| self.print_node(node, printer));
            if !region.results.is_empty() {
                printer.line(format!("yield {}", join(&region.results)));
            }
        });
    }
}
