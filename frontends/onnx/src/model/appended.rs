//! Keeps in place the caches that a Concat lengthens, as in the decoders that PyTorch exports.
//!
//! As the file has it, each step copies such a cache, since its rows move when it grows along an inner axis. Here its
//! input and output become one buffer with room to spare. How many rows are in use is the first size of a further
//! state pair, which has no elements. The graph's own nodes see only those rows.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr, SizeRange};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cache::{add_input, port};
use super::capacity::Room;
use crate::file::order;
use crate::proto::{GraphProto, NodeProto};
use crate::{ElemType, Error, ImportOptions, Result, StatePair, Typed};

struct Cache {
    concat: *const NodeProto,
    names: StatePair<String>,
    axis: usize,
    /// Its position among the lengths, once it has an input.
    length: Option<usize>,
    past: Option<Value>,
    present: Option<Value>,
}

/// What the caches that are as long as each other share.
struct Length {
    /// Those of the first such cache.
    names: StatePair<String>,
    before: Expr,
    after: Option<Expr>,
    capacity: Expr,
    input: Option<Value>,
}

#[derive(Default)]
pub(crate) struct AppendedCaches {
    caches: Vec<Cache>,
    lengths: Vec<Length>,
}

/// A cache after a Concat has added to it.
pub(crate) struct Step {
    pub room: Room,
    /// The whole buffer, and the rows of it that are in use.
    pub present: Value,
    pub joined: Value,
}

impl AppendedCaches {
    /// Each Concat of the main graph that adds to the end of an input along an open axis, and gives an output.
    pub fn find(graph: &GraphProto, options: &ImportOptions) -> Self {
        if !options.appends_in_place {
            return Self::default();
        }
        let initialized: FxHashSet<&String> = order::initializer_names(graph).collect();
        let given = graph.input.iter().filter(|input| !initialized.contains(&input.name));
        let mut inputs: FxHashMap<&String, _> = given.map(|input| (&input.name, input)).collect();
        let made = graph.node.iter().filter_map(|node| Some((node.output.first()?, node)));
        let makers: FxHashMap<&String, &NodeProto> = made.collect();
        let mut cache = |output: &String| {
            let renamed = |node: &&NodeProto| makers.get(node.input.first()?).copied();
            let chain = std::iter::successors(makers.get(output).copied(), renamed);
            let concat = chain.take(graph.node.len()).find(|node| node.op_type != "Identity")?;
            let ("Concat", [past, _]) = (concat.op_type.as_str(), &concat.input[..]) else { return None };
            let input = inputs.remove(past)?;
            let dims = input.dims()?;
            let axis = concat.attribute.iter().find(|attribute| attribute.name == "axis")?.i.unwrap_or(0);
            let axis = usize::try_from(if axis < 0 { axis + dims.len() as i64 } else { axis }).ok()?;
            let is_plain = ElemType::from_code(input.tensor_type()?.elem_type)?.is_native();
            let is_open = dims.get(axis)?.fixed_size().is_none();
            let names = StatePair { past: past.clone(), present: output.clone() };
            (is_plain && is_open).then_some(Cache {
                concat,
                names,
                axis,
                length: None,
                past: None,
                present: None,
            })
        };
        Self {
            caches: graph.output.iter().filter_map(|output| cache(&output.name)).collect(),
            lengths: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.caches.is_empty()
    }

    /// If the input `name` is a cache, puts a capacity in place of the length in its `shape`.
    pub fn make_room(&mut self, b: &mut Builder, name: &str, shape: &mut [Expr]) -> Result<()> {
        let Some(cache) = self.caches.iter_mut().find(|cache| cache.names.past == name) else {
            return Ok(());
        };
        let before = shape[cache.axis].clone();
        if before.as_sym().is_none() {
            return Err(Error::usage("is a cache to be kept in place, so its length cannot be pinned"));
        }
        let position = self.lengths.iter().position(|length| length.before == before).unwrap_or_else(|| {
            let capacity =
                b.graph.add_size(format!("{}.capacity", b.graph.describe(&before)), SizeRange::ANY);
            let capacity = capacity.into();
            self.lengths.push(Length {
                names: cache.names.clone(),
                before,
                after: None,
                capacity,
                input: None,
            });
            self.lengths.len() - 1
        });
        cache.length = Some(position);
        shape[cache.axis] = self.lengths[position].capacity.clone();
        Ok(())
    }

    /// The input `name` as the graph's nodes see it.
    pub fn rows_in_use(&mut self, b: &mut Builder, name: &str, input: Typed) -> Result<Typed> {
        let Some(cache) = self.caches.iter_mut().find(|cache| cache.names.past == name) else {
            return Ok(input);
        };
        let length = &self.lengths[cache.length.expect("room was made for it")];
        cache.past = Some(input.value);
        b.require([&length.capacity - &length.before], |_| {
            format!("input \"{name}\" has fewer rows than \"{}.length\" says", length.names.past)
        })?;
        Ok(input.with(b.slice(input.value, cache.axis, &Expr::ZERO, &length.before)?))
    }

    /// Adds the inputs for the lengths, once the file's own are there.
    pub fn add_length_inputs(&mut self, b: &mut Builder) -> Result<()> {
        for length in &mut self.lengths {
            let shape = vec![length.before.clone(), Expr::ZERO];
            length.input = Some(add_input(b, format!("{}.length", length.names.past), DType::U8, shape)?);
        }
        Ok(())
    }

    /// Writes the second of `parts` after the rows that are in use, if `concat` is that of a cache.
    pub fn append(&mut self, b: &mut Builder, concat: &NodeProto, parts: &[Typed]) -> Result<Option<Step>> {
        let cache = self.caches.iter_mut().find(|cache| std::ptr::eq(cache.concat, concat));
        let Some(Cache { axis, length: Some(length), past: Some(past), present, .. }) = cache else {
            return Ok(None);
        };
        let (axis, past, length) = (*axis, *past, &mut self.lengths[*length]);
        if b.depth() > 1 {
            return Err(Error::unsupported("cannot keep its cache in place, as a run decides its rank"));
        }
        // The plain form is left unread, but makes the checks of types and sizes, and gives the shape.
        let joined = b.concat(&[parts[0].value, parts[1].value], axis)?;
        let mut shape = b.shape(joined);
        let after = length.after.get_or_insert_with(|| shape[axis].clone()).clone();
        b.require_equal(&after, &shape[axis], |_| {
            "makes its cache longer or shorter than the others".into()
        })?;

        let mut full = b.shape(past);
        full[axis] = length.capacity.at_least(&after);
        let lengthened = b.compute(&full, |scope, index| {
            scope.when(vec![&length.capacity - 1 - &index[axis]], scope.read(past, index), 0.0)
        })?;
        shape[axis] = &after - &length.before;
        let updated = b.update(lengthened, &shape, |scope, buffer, index| {
            let mut place = index.to_vec();
            place[axis] = &length.before + &index[axis];
            scope.store(buffer, &place, Vec::new(), scope.read(parts[1].value, index));
        })?;
        *present = Some(updated);
        let joined = b.slice(updated, axis, &Expr::ZERO, &after)?;
        Ok(Some(Step { room: Room { past, axis, needed: after }, present: updated, joined }))
    }

    /// The buffer that the output `name` gives, if it is a cache.
    pub fn whole_output(&self, name: &str) -> Option<Value> {
        self.caches.iter().find(|cache| cache.names.present == name)?.present
    }

    /// Adds the outputs for the lengths, and returns their pairs.
    pub fn add_length_outputs(&self, b: &mut Builder) -> Result<Vec<StatePair<Value>>> {
        let mut pairs = Vec::new();
        for length in &self.lengths {
            let Some((past, after)) = length.input.zip(length.after.clone()) else { continue };
            let present = b.fill(DType::U8, &[after, Expr::ZERO], 0.0)?;
            b.graph.outputs.push(port(b, format!("{}.length", length.names.present), present));
            pairs.push(StatePair { past, present });
        }
        Ok(pairs)
    }
}
