//! The state that a session keeps for its model: one buffer for each pair, and the table of a paged cache.

use crate::json::Value;
use crate::tensor::STRING;
use crate::{Error, Input, Output, abi};

#[derive(Debug)]
struct Pair {
    /// The positions of its ports.
    input: usize,
    output: usize,
    /// Its shape at the start.
    shape: Vec<usize>,
    /// Whether it is a pool, whose first axis counts pages.
    paged: bool,
    tensor: Output,
}

/// A size that the inputs of each run give.
#[derive(Debug)]
enum Size {
    Fixed(usize),
    Axis { input: usize, axis: usize },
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
}

fn refusal(reason: String) -> Error {
    Error::State { reason }
}

fn position(ports: &[Value], name: &Value) -> Result<usize, Error> {
    let position = ports.iter().position(|port| port["name"] == *name);
    position.ok_or_else(|| refusal(format!("the description has no port {name}")))
}

impl Size {
    fn find(inputs: &[Value], size: &Value, is_given: impl Fn(usize) -> bool) -> Result<Self, Error> {
        let axis = |input: usize| inputs[input]["shape"].list().iter().position(|own| own == size);
        let mut axes = (0..inputs.len()).filter(|&input| is_given(input));
        size.number()
            .map(Self::Fixed)
            .or_else(|| axes.find_map(|input| Some(Self::Axis { input, axis: axis(input)? })))
            .ok_or_else(|| refusal(format!("no input gives the size {size}")))
    }

    /// An input with too few bytes for its shape, which the model will refuse, asks for no pages.
    fn of(&self, inputs: &[abi::Tensor]) -> usize {
        match *self {
            Self::Fixed(size) => size,
            Self::Axis { input, axis } => {
                (inputs[input].shape[axis] as usize).min(inputs[input].buffer.capacity.saturating_mul(4))
            }
        }
    }
}

impl State {
    /// The state that `description` lists, at its start. `dims` gives the sizes that are open.
    pub(crate) fn new(description: &[u8], dims: &[(&str, usize)]) -> Result<Self, Error> {
        let model = Value::parse(description).ok_or_else(|| refusal("the description is not JSON".into()))?;
        let (inputs, pages, mut state) = (model["inputs"].list(), &model["pages"], Self::default());
        for pair in model["state"].list() {
            let (name, output) = (&pair["input"], position(model["outputs"].list(), &pair["output"])?);
            let input = position(inputs, name)?;
            let dtype =
                inputs[input]["dtype"].number().map(|dtype| dtype as i32).filter(|&dtype| dtype != STRING);
            let dtype = dtype.ok_or_else(|| refusal(format!("{name} holds strings")))?;
            let size = |size: &Value| {
                let named = || dims.iter().find(|(name, _)| size.text() == Some(name)).map(|&(_, size)| size);
                let known = (*size == pages["count"]).then_some(0).or(size.number()).or_else(named);
                known.ok_or_else(|| refusal(format!("{name} needs a size for its dimension {size}")))
            };
            let sizes = inputs[input]["shape"].list();
            let shape = sizes.iter().map(size).collect::<Result<_, _>>()?;
            let paged = sizes.first() == Some(&pages["count"]);
            state.pairs.push(Pair { input, output, shape, paged, tensor: Output::empty(dtype) });
        }
        if let Some(page_size) = pages["size"].number() {
            let input = position(inputs, &pages["table"])?;
            let size = |size| Size::find(inputs, size, |other| other != input && !state.has_input(other));
            let (batch, length) = (size(&inputs[input]["shape"][0])?, size(&pages["length"])?);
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
        if let Some(paging) = &mut self.paging {
            (paging.shape, paging.table) = ([0; 2], Vec::new());
        }
        self.pairs.iter_mut().try_for_each(|pair| {
            pair.tensor = Output::empty(pair.tensor.dtype());
            pair.tensor.extend_with_zeros(&pair.shape)
        })
    }

    /// Adds pages until there are enough for a run on `inputs`.
    pub(crate) fn add_pages(&mut self, inputs: &[abi::Tensor]) -> Result<(), Error> {
        let Some(paging) = &mut self.paging else { return Ok(()) };
        let (batch, columns) = (paging.batch.of(inputs), paging.length.of(inputs).div_ceil(paging.page_size));
        // The batch is that of the first run. The model refuses any other, since the table does not fit it.
        if !paging.table.is_empty() && (batch != paging.shape[0] || columns <= paging.shape[1]) {
            return Ok(());
        }
        let count = batch.saturating_mul(columns);
        i32::try_from(count).map_err(|_| refusal(format!("{count} pages are too many")))?;
        for pair in self.pairs.iter_mut().filter(|pair| pair.paged) {
            pair.tensor.extend_with_zeros(&[&[count], &pair.shape[1..]].concat())?;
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
        // SAFETY: as the caller promises.
        self.pairs.iter_mut().for_each(|pair| unsafe { pair.tensor.accept(&outputs[pair.output]) });
    }
}
