//! Builds the parts of a pipeline into one graph, in order.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use olc_ir::graph::directive::Directive;
use olc_ir::graph::{Builder, Graph, Node};
use olc_onnx::ImportOptions;

use crate::description::{self, PortImage};
use crate::directives::{self, Given, Selection};
use crate::document::{Table, spelling};
use crate::error::{Diagnostic, Result, Spanned};
use crate::ops::{MODEL, Operation};
use crate::outline::{OPERATION, Outline, Part, SCHEDULE};
use crate::ports::inputs::Input;
use crate::ports::outputs::Output;
use crate::ports::{Dimensions, parameters};
use crate::schedule::{Axis, Loops, Schedule};
use crate::stage::{Item, Named, Names, Results, Stage, keys};

pub struct Assembled {
    pub graph: Graph,
    /// Those of its models.
    pub files: Vec<PathBuf>,
    pub inputs: Vec<description::Port>,
    pub outputs: Vec<description::Port>,
    pub stages: Vec<description::Stage>,
}

struct Assembly<'a> {
    outline: &'a Outline,
    options: &'a ImportOptions,
    folder: &'a Path,
    /// The parts to build, unless that is all of them.
    wanted: Option<HashSet<String>>,
    b: Builder,
    names: Names,
    files: Vec<PathBuf>,
    images: Vec<(String, PortImage)>,
    stages: Vec<description::Stage>,
}

/// The whole file is checked, but only the stages that the outputs need are kept, so that no other can fail a run.
/// The file's own outputs keep all the inputs.
pub fn assemble(outline: &Outline, folder: &Path, options: &ImportOptions) -> Result<Assembled> {
    check_options(outline, options)?;
    let mut whole = Assembly::new(outline, folder, options, None)?;
    whole.add_parts()?;
    whole.add_schedules()?;
    let outputs = whole.outputs()?;
    let needed = whole.needed_by(&outputs)?;
    let selection = Selection { is_probed: whole.is_probed(&outputs)?, needed };
    let mut wanted = selection.needed.clone();
    if options.outputs.is_empty() {
        if whole.stages.iter().all(|stage| wanted.contains(&stage.name)) {
            return whole.finish(&outputs, &selection);
        }
        wanted.extend(outline.inputs.iter().chain(&outline.parameters).map(|part| part.name.value.clone()));
    }
    let mut chosen = Assembly::new(outline, folder, options, Some(wanted))?;
    chosen.add_parts()?;
    for stage in &mut chosen.stages {
        stage.schedule =
            whole.stages.iter_mut().find(|own| own.name == stage.name).and_then(|own| own.schedule.take());
    }
    chosen.files = whole.files;
    chosen.finish(&outputs, &selection)
}

fn check_options(outline: &Outline, options: &ImportOptions) -> Result<()> {
    if options.cache != Default::default() || options.appends_in_place || options.last_token {
        return Err(Diagnostic::usage(
            "has no tokens and no key-value cache, which only a language model has",
        ));
    }
    if options.finds_nan && outline.stages.iter().all(|(_, operation)| operation.name != MODEL) {
        return Err(Diagnostic::usage("has no model, and only a model's nodes can be searched for NaN")
            .help("look at a stage's result, with --output NAME"));
    }
    let ports = || outline.inputs.iter().chain(&outline.parameters).map(|part| part.name.value.as_str());
    match options
        .input_shapes
        .keys()
        .chain(options.constants.keys())
        .find(|name| !ports().any(|own| own == *name))
    {
        Some(name) => Err(Diagnostic::usage(format!("has no input \"{name}\"")).help(spelling::advice(
            name,
            "inputs",
            ports(),
        ))),
        None => Ok(()),
    }
}

/// For `map_err`: says that an error is about a part.
fn about<'a>(kind: &'a str, part: &'a Part) -> impl Fn(Diagnostic) -> Diagnostic + 'a {
    move |error| error.at(part.name.span).about(format!("{kind} \"{}\"", part.name.value))
}

fn about_stage<'a>(part: &'a Part, operation: &'a Operation) -> impl Fn(Diagnostic) -> Diagnostic + 'a {
    move |error| error.at(part.name.span).about(format!("stage \"{}\" ({})", part.name.value, operation.name))
}

impl<'a> Assembly<'a> {
    fn new(
        outline: &'a Outline,
        folder: &'a Path,
        options: &'a ImportOptions,
        wanted: Option<HashSet<String>>,
    ) -> Result<Self> {
        Ok(Self {
            outline,
            options,
            folder,
            wanted,
            b: Builder::default(),
            names: outline.names()?,
            files: Vec::new(),
            images: Vec::new(),
            stages: Vec::new(),
        })
    }

    fn wants(&self, part: &Part) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| wanted.contains(&part.name.value))
    }

    fn define(&mut self, part: &Part, name: String, item: Item, outputs: Vec<String>) -> Result<()> {
        self.names.define(Named { name, owner: part.name.value.clone(), span: part.name.span, item, outputs })
    }

    fn add_parts(&mut self) -> Result<()> {
        let outline = self.outline;
        self.add_inputs()?;
        for part in &outline.parameters {
            if self.wants(part) {
                let tensor = part.table().and_then(|table| {
                    parameters::define(&mut self.b, &part.name.value, &table, self.options)
                });
                self.define(
                    part,
                    part.name.value.clone(),
                    Item::Tensor(tensor.map_err(about("parameter", part))?),
                    Vec::new(),
                )?;
            }
        }
        let mut previous = &outline.inputs[0];
        for (part, operation) in &outline.stages {
            if self.wants(part) {
                self.add_stage(part, operation, &previous.name.value)
                    .map_err(about_stage(part, operation))?;
            }
            previous = part;
        }
        Ok(())
    }

    fn add_inputs(&mut self) -> Result<()> {
        let parts = &self.outline.inputs;
        let mut dimensions = Dimensions::new(self.options, parts.len());
        let read = |part: &Part| {
            let table = part.table()?;
            let input = Input::read(&part.name.value, &table, self.options)?;
            table.require_read().map(|()| input)
        };
        let inputs =
            parts.iter().map(|part| read(part).map_err(about("input", part))).collect::<Result<Vec<_>>>()?;
        inputs.iter().for_each(|input| input.imply_sizes(&mut dimensions));
        for (part, input) in parts.iter().zip(inputs) {
            if self.wants(part) {
                self.b.add_source(&part.name.value, "input");
                let (image, port) =
                    input.define(&mut self.b, &mut dimensions, self.options).map_err(about("input", part))?;
                self.images.push((part.name.value.clone(), port));
                self.define(part, part.name.value.clone(), Item::Image(image), Vec::new())?;
            }
        }
        if self.wanted.is_none() { dimensions.check_options() } else { Ok(()) }
    }

    fn add_stage(&mut self, part: &Part, operation: &Operation, previous: &str) -> Result<()> {
        let name = &part.name.value;
        let table = part.table()?;
        table.get(&OPERATION)?;
        table.optional(&SCHEDULE)?;
        let source = self.b.add_source(name, operation.name);
        let stage = Stage {
            table: &table,
            names: &self.names,
            previous,
            folder: self.folder,
            finds_nan: self.options.finds_nan,
            reads: Default::default(),
            files: Default::default(),
        };
        let Results { main, parts } = (operation.build)(&stage, &mut self.b)?;
        let reads = stage.reads.into_inner();
        self.files.extend(stage.files.into_inner());
        let main = finished(&mut self.b, &table, main)?;
        table.require_read()?;
        let parts: Vec<(String, Item)> =
            parts.into_iter().map(|(own, item)| (format!("{name}.{own}"), item)).collect();
        let image = if let Item::Image(image) = &main { Some(image) } else { None };
        let counted =
            reads.first().filter(|_| operation.name != MODEL).and_then(|read| self.names.find(read));
        let counted =
            if let Some(Named { item: Item::Image(image), .. }) = counted { Some(image) } else { None };
        let axes = image.or(counted).into_iter().flat_map(|image| {
            let frames = image.grid().frames.iter().map(|_| Axis::Frame);
            frames.chain([Axis::Y, Axis::X]).chain(image.is_packed().then_some(Axis::Channel))
        });
        self.stages.push(description::Stage {
            name: name.clone(),
            operation: operation.name,
            span: part.name.span,
            sources: self.b.graph.sources.keys().skip(source.as_u32() as usize).collect(),
            reads,
            image: image.map(PortImage::of),
            tensors: main.tensors(),
            axes: axes.collect(),
            schedule: None,
            subject: Directive::blank(name.clone(), source, Vec::new(), Vec::new()),
        });
        let stands_for_parts = !operation.gives_image && parts.len() > 1;
        let outputs = parts.iter().filter(|_| stands_for_parts).map(|(name, _)| name.clone()).collect();
        self.define(part, name.clone(), main, outputs)?;
        parts.into_iter().try_for_each(|(name, item)| self.define(part, name, item, Vec::new()))
    }

    /// Reads the schedules, which may name later stages.
    fn add_schedules(&mut self) -> Result<()> {
        for (position, (part, operation)) in self.outline.stages.iter().enumerate() {
            let Some(node) = Table::unchecked(&part.node).optional(&SCHEDULE)? else { continue };
            let mut readers = HashSet::from([part.name.value.as_str()]);
            let loops = self.stages.iter().map(|stage| {
                let depends = stage.reads.iter().any(|read| readers.contains(read.as_str()));
                readers.extend(depends.then_some(stage.name.as_str()));
                let mut axes = stage.axes.clone();
                axes.extend((stage.tensors.len() > 1).then_some(Axis::Channel));
                axes.dedup();
                Loops { name: &stage.name, span: stage.span, axes, depends }
            });
            let loops: Vec<Loops> = loops.collect();
            let schedule =
                Schedule::read(&node, &loops[position], &loops).map_err(about_stage(part, operation))?;
            self.stages[position].schedule = Some(schedule);
        }
        Ok(())
    }

    /// Those of the file.
    fn own_outputs(&self) -> Result<Vec<Output>> {
        let last = self.outline.stages.last().map_or(&self.outline.inputs[0], |(part, _)| part);
        let read = |entry| {
            let output = Output::read(entry, &last.name.value)?;
            self.names.get(&output.from).map(|_| output)
        };
        let own =
            self.outline.outputs.iter().map(|entry| read(entry).map_err(|error| error.about("an output")));
        let mut own = own.collect::<Result<Vec<_>>>()?;
        own.extend(own.is_empty().then(|| Output::plain(last.name.clone())));
        Ok(own)
    }

    /// Those that the options name, or else those of the file.
    fn outputs(&self) -> Result<Vec<Output>> {
        let mut own = self.own_outputs()?;
        if self.options.outputs.is_empty() {
            return Ok(own);
        }
        let mut seen = HashSet::new();
        let choose = |name: &String| match (
            own.iter().position(|output| output.name.as_ref().unwrap_or(&output.from.value) == name),
            self.names.find(name),
        ) {
            (Some(position), _) => Ok(own.remove(position)),
            (None, Some(named)) => Ok(Output::plain(Spanned { value: named.name.clone(), span: named.span })),
            (None, None) => Err(Diagnostic::usage(format!("has no stage \"{name}\""))
                .help(spelling::advice(name, "stages", self.stages.iter().map(|stage| stage.name.as_str())))),
        };
        self.options.outputs.iter().filter(|name| seen.insert(*name)).map(choose).collect()
    }

    /// The part that each of `outputs` gives.
    fn owners(&self, outputs: &[Output]) -> Result<Vec<String>> {
        outputs.iter().map(|output| self.names.get(&output.from).map(|named| named.owner.clone())).collect()
    }

    /// Whether `outputs` give other parts than those of the file do.
    fn is_probed(&self, outputs: &[Output]) -> Result<bool> {
        let parts = |outputs: &[Output]| self.owners(outputs).map(HashSet::<String>::from_iter);
        Ok(parts(outputs)? != parts(&self.own_outputs()?)?)
    }

    /// The names of the parts that `outputs` need.
    fn needed_by(&self, outputs: &[Output]) -> Result<HashSet<String>> {
        let mut needed = HashSet::from_iter(self.owners(outputs)?);
        for stage in self.stages.iter().rev() {
            if needed.contains(&stage.name) {
                needed.extend(stage.reads.iter().cloned());
            }
        }
        Ok(needed)
    }

    fn finish(mut self, outputs: &[Output], selection: &Selection) -> Result<Assembled> {
        let mut ports = Vec::new();
        // For each port, the name of what it gives.
        let mut givers = Vec::new();
        for output in outputs {
            let name = output.name.as_ref().unwrap_or(&output.from.value);
            // What lays a result out for its port is credited to its stage.
            let owner = &self.names.get(&output.from)?.owner;
            match self.stages.iter().find(|stage| stage.name == *owner) {
                Some(stage) => self.b.set_source(stage.sources[0]),
                None => _ = self.b.add_source(name, "output"),
            }
            let added = output.define(&mut self.b, &self.names);
            ports.extend(
                added.map_err(|error| error.at(output.from.span).about(format!("output \"{name}\"")))?,
            );
            givers.resize(ports.len(), self.names.get(&output.from)?.name.clone());
        }
        let mut graph = self.b.finish();
        add_subjects(&mut self.stages, &graph, &ports, &givers, selection);
        graph.directives = directives::of(&self.stages, selection)?;
        olc_onnx::pair_state(&mut graph, &self.options.state, &[])?;
        let image_of =
            |name: &String| self.images.iter().find(|(own, _)| own == name).map(|(_, image)| image.clone());
        let inputs = graph
            .inputs
            .iter()
            .map(|port| description::Port { name: port.name.clone(), image: image_of(&port.name) });
        Ok(Assembled {
            inputs: inputs.collect(),
            graph,
            files: self.files,
            outputs: ports,
            stages: self.stages,
        })
    }
}

/// A stage that only one port needs writes that port in its own loops.
fn add_subjects(
    stages: &mut [description::Stage],
    graph: &Graph,
    ports: &[description::Port],
    givers: &[String],
    selection: &Selection,
) {
    let needed = stages.iter().filter(|stage| selection.needed.contains(&stage.name));
    let read: HashSet<String> = needed.flat_map(|stage| stage.reads.clone()).collect();
    for stage in stages {
        let mut own = (0..ports.len()).filter(|&port| givers[port] == stage.name);
        let only = own.next().filter(|_| own.next().is_none() && !read.contains(&stage.name));
        let given = |port: usize| {
            Some(Given { tensor: graph.outputs[port].value, image: ports[port].image.as_ref()? })
        };
        let nodes: Vec<&Node> =
            graph.nodes.iter().filter(|node| node.sources == stage.sources[..1]).collect();
        stage.subject = directives::subject(graph, stage, &nodes, only.and_then(given));
    }
}

/// A stage's result, with the type and the layout that its table asks for.
fn finished(b: &mut Builder, table: &Table, item: Item) -> Result<Item> {
    let Item::Image(image) = item else { return Ok(item) };
    let image = image.convert(b, table.optional(&keys::TYPE)?.unwrap_or(image.dtype()))?;
    let layout = table.optional(&keys::LAYOUT)?.unwrap_or(image.format.layout);
    Ok(Item::Image(image.with_layout(layout)))
}
