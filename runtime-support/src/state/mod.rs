//! The state that a session keeps for its model: one buffer for each pair, and the table of a paged cache.

mod room;
mod size;

use self::room::Room;
use self::size::Size;
use crate::json::Value;
use crate::memory::Memory;
use crate::tensor::STRING;
use crate::{Error, Input, Output, abi};

#[derive(Debug)]
struct Pair {
    /// The positions of its ports.
    input: usize,
    output: usize,
    /// Its shape at the start.
    shape: Vec<Size>,
    /// Whether it is a pool, whose first axis counts pages.
    paged: bool,
    tensor: Output,
    /// Where a run writes a state that outgrows its buffer. The old one stays until the run succeeds.
    successor: Option<Memory>,
}

#[derive(Debug)]
struct Paging {
    /// The position of the table among the inputs.
    input: usize,
    page_size: usize,
    batch: Size,
    length: Size,
    shape: [usize; 2],
    table: Vec<i32>,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pairs: Vec<Pair>,
    paging: Option<Paging>,
    /// The capacities that the caller has left to the session.
    rooms: Vec<Room>,
    /// Whether a run has succeeded since the last reset.
    has_run: bool,
}

fn refusal(reason: String) -> Error {
    Error::State { reason }
}

fn position(ports: &[Value], name: &Value) -> Result<usize, Error> {
    let position = ports.iter().position(|port| port["name"] == *name);
    position.ok_or_else(|| refusal(format!("the description has no port {name}")))
}

impl Paging {
    fn clear(&mut self) {
        self.shape = [0; 2];
        self.table = Vec::new();
    }
}

impl Pair {
    /// Makes it zeros of its first shape.
    fn start(&mut self, size: impl Fn(Size) -> usize) -> Result<(), Error> {
        self.tensor = Output::empty(self.tensor.dtype());
        self.tensor.extend_with_zeros(&Vec::from_iter(self.shape.iter().copied().map(size)))
    }
}

impl State {
    /// The state that `description` lists, at its start. `dims` gives sizes that are open.
    pub(crate) fn new(description: &[u8], dims: &[(&str, usize)]) -> Result<Self, Error> {
        let model = Value::parse(description).ok_or_else(|| refusal("the description is not JSON".into()))?;
        let inputs = model["inputs"].list();
        let outputs = model["outputs"].list();
        let pages = &model["pages"];
        let table = pages["size"].number().map(|_| position(inputs, &pages["table"])).transpose()?;
        let listed = model["state"].list();
        let kept =
            listed.iter().map(|pair| position(inputs, &pair["input"])).collect::<Result<Vec<_>, _>>()?;
        let is_given = |input| Some(input) != table && !kept.contains(&input);
        // The size that is given for the length of a cache is the room that it starts with.
        let chosen = |name: &str| {
            let find = |name| dims.iter().find(|dim| dim.0 == name).map(|dim| dim.1);
            find(name).or_else(|| find(name.strip_suffix(".capacity")?))
        };
        let mut state = Self { rooms: Room::all(&model, &kept)?, ..Self::default() };
        for (number, (pair, &input)) in listed.iter().zip(&kept).enumerate() {
            let name = &pair["input"];
            let output = position(outputs, &pair["output"])?;
            let dtype =
                inputs[input]["dtype"].number().map(|dtype| dtype as i32).filter(|&dtype| dtype != STRING);
            let dtype = dtype.ok_or_else(|| refusal(format!("{name} holds strings")))?;
            let size = |(axis, size): (usize, &Value)| {
                let counts_rows = state.rooms.iter().any(|room| room.has_length(number, axis));
                let is_capacity = state.rooms.iter().any(|room| size.text() == Some(&room.dimension));
                let known = (*size == pages["count"] || counts_rows).then_some(0).or(size.number());
                let known = known.or_else(|| chosen(size.text()?)).or(is_capacity.then_some(0));
                match known.or(outputs[output]["shape"][axis].number()) {
                    Some(known) => Ok(Size::Fixed(known)),
                    None => Size::find(inputs, size, is_given)
                        .map_err(|_| refusal(format!("{name} needs a size for its dimension {size}"))),
                }
            };
            let sizes = inputs[input]["shape"].list();
            let shape = sizes.iter().enumerate().map(size).collect::<Result<_, _>>()?;
            let paged = sizes.first() == Some(&pages["count"]);
            let tensor = Output::empty(dtype);
            state.pairs.push(Pair { input, output, shape, paged, tensor, successor: None });
        }
        state.rooms.retain(|room| chosen(&room.dimension).is_none());
        if let Some((input, page_size)) = table.zip(pages["size"].number()) {
            let batch = Size::find(inputs, &inputs[input]["shape"][0], is_given)?;
            let length = Size::find(inputs, &pages["length"], is_given)?;
            state.paging = Some(Paging { input, page_size, batch, length, shape: [0; 2], table: Vec::new() });
        }
        state.reset()?;
        Ok(state)
    }

    pub(crate) fn has_input(&self, position: usize) -> bool {
        self.pairs
            .iter()
            .map(|pair| pair.input)
            .chain(self.paging.iter().map(|own| own.input))
            .any(|own| own == position)
    }

    pub(crate) fn has_output(&self, position: usize) -> bool {
        self.pairs.iter().any(|pair| pair.output == position)
    }

    pub(crate) fn tensors(&self) -> impl Iterator<Item = &Output> {
        self.pairs.iter().map(|pair| &pair.tensor)
    }

    pub(crate) fn reset(&mut self) -> Result<(), Error> {
        self.paging.iter_mut().for_each(Paging::clear);
        self.has_run = false;
        // Until a run gives them, the sizes that inputs decide are 0.
        let fixed = |size| if let Size::Fixed(size) = size { size } else { 0 };
        self.pairs.iter_mut().try_for_each(|pair| pair.start(fixed))
    }

    /// Gives the state the sizes that a run on `inputs` needs.
    pub(crate) fn prepare(&mut self, inputs: &[abi::Tensor]) -> Result<(), Error> {
        if !self.has_run {
            // What a run that failed has decided does not count.
            self.paging.iter_mut().for_each(Paging::clear);
            let waits = |pair: &&mut Pair| pair.shape.iter().any(|size| matches!(size, Size::Axis { .. }));
            self.pairs.iter_mut().filter(waits).try_for_each(|pair| pair.start(|size| size.of(inputs)))?;
        }
        self.rooms.iter().try_for_each(|room| room.make(&mut self.pairs, inputs))?;
        self.add_pages(inputs)
    }

    /// Adds pages until there are enough for a run on `inputs`.
    fn add_pages(&mut self, inputs: &[abi::Tensor]) -> Result<(), Error> {
        let Some(paging) = &mut self.paging else { return Ok(()) };
        let batch = paging.batch.of(inputs);
        let columns = paging.length.of(inputs).div_ceil(paging.page_size);
        // The batch is that of the first run. The model refuses any other, since the table does not fit it.
        if !paging.table.is_empty() && (batch != paging.shape[0] || columns <= paging.shape[1]) {
            return Ok(());
        }
        let count = batch.saturating_mul(columns);
        i32::try_from(count).map_err(|_| refusal(format!("{count} pages are too many")))?;
        for pair in self.pairs.iter_mut().filter(|pair| pair.paged) {
            let rest = pair.shape[1..].iter().map(|size| size.of(inputs));
            pair.tensor.extend_with_zeros(&Vec::from_iter([count].into_iter().chain(rest)))?;
        }
        // Sequences take turns, so that a page keeps its number as the pools grow.
        paging.table = (0..count).map(|entry| (entry % columns * batch + entry / columns) as i32).collect();
        paging.shape = [batch, columns];
        Ok(())
    }

    /// Fills in the model's arguments that are the state's.
    pub(crate) fn lend(
        &mut self,
        inputs: &mut [abi::Tensor],
        outputs: &mut [abi::Tensor],
    ) -> Result<(), Error> {
        let no_staging = &mut Default::default();
        for pair in &mut self.pairs {
            pair.successor = None;
            let tensor = pair.tensor.as_input().lend(pair.input, no_staging)?;
            let buffer = pair.tensor.memory.lend();
            inputs[pair.input] =
                abi::Tensor { buffer: abi::Buffer { data: buffer.data, ..tensor.buffer }, ..tensor };
            outputs[pair.output].buffer = buffer;
        }
        if let Some(paging) = &self.paging {
            inputs[paging.input] = Input::new(&paging.shape, &paging.table).lend(paging.input, no_staging)?;
        }
        Ok(())
    }

    /// A buffer of its own, of `needed` bytes, for the state that is the model's `output`.
    pub(crate) fn lend_successor(&mut self, output: usize, needed: usize) -> Result<abi::Buffer, Error> {
        let pair = self.pairs.iter_mut().find(|pair| pair.output == output).expect("the output is state");
        Ok(pair.successor.insert(Memory::after(pair.tensor.memory.capacity(), needed)?).lend())
    }

    /// Enlarges each buffer as `outputs` ask, and returns whether any was too small.
    pub(crate) fn grow(&mut self, outputs: &[abi::Tensor]) -> Result<bool, Error> {
        self.pairs.iter_mut().try_fold(false, |grown, pair| {
            let kept = pair.tensor.bytes().len();
            Ok(pair.tensor.memory.extend(outputs[pair.output].buffer.needed, kept)? | grown)
        })
    }

    /// # Safety
    ///
    /// `outputs` must be from a call that was [lent](Self::lend) this state, and has just succeeded.
    pub(crate) unsafe fn accept(&mut self, outputs: &[abi::Tensor]) {
        self.has_run = true;
        for pair in &mut self.pairs {
            if let Some(successor) = pair.successor.take() {
                pair.tensor.memory = successor;
            }
            // SAFETY: as the caller promises.
            unsafe { pair.tensor.accept(&outputs[pair.output]) };
        }
    }
}
