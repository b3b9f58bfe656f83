//! The most that a model's workspace and tensors can need, or why there is no most.

use std::fmt;

pub type Ceiling<T> = Result<T, Unbounded>;

/// Why a size has no ceiling. It prints as the words that follow "because".
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unbounded {
    /// The names of the open dimensions that have no greatest size.
    Dimensions(Vec<String>),
    /// These three hold the node, as a message names it.
    Data(String),
    Loop(String),
    StringsInLoop(String),
    TooLarge,
}

impl fmt::Display for Unbounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dimensions(names) => {
                let (last, others) = names.split_last().expect("a dimension is to blame");
                match others {
                    [] => write!(f, "{last} has no greatest size")?,
                    _ => write!(f, "{} and {last} have no greatest size", others.join(", "))?,
                }
                write!(f, "; give one as in --dim {last}=..64")
            }
            Self::Data(node) => write!(f, "data decides a size at {node}, and nothing limits it"),
            Self::Loop(node) => {
                write!(f, "a size changes from one iteration of {node} to the next, with no limit")
            }
            Self::StringsInLoop(node) => write!(f, "{node} makes new strings in each iteration of a loop"),
            Self::TooLarge => f.write_str("the greatest sizes are too large for any memory"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkspaceBytes {
    pub shared: i64,
    pub each_worker: i64,
}

/// Each number is the greatest of its own, so the shape may have more elements than any one run does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LargestTensor {
    pub shape: Vec<i64>,
    pub elements: i64,
    pub bytes: i64,
}

/// With buffers of these sizes, no run asks for more.
#[derive(Clone, Debug)]
pub struct Ceilings {
    pub workspace: Ceiling<WorkspaceBytes>,
    pub inputs: Vec<Ceiling<LargestTensor>>,
    pub outputs: Vec<Ceiling<LargestTensor>>,
}

impl Ceilings {
    /// The ceilings of a run that may have either's.
    pub(super) fn join(self, other: Self) -> Self {
        let join_all =
            |own: Vec<_>, others| own.into_iter().zip(others).map(|(a, b)| join_tensors(a, b)).collect();
        Self {
            workspace: join_workspaces(self.workspace, other.workspace),
            inputs: join_all(self.inputs, other.inputs),
            outputs: join_all(self.outputs, other.outputs),
        }
    }
}

fn join_workspaces(a: Ceiling<WorkspaceBytes>, b: Ceiling<WorkspaceBytes>) -> Ceiling<WorkspaceBytes> {
    let a = a?;
    let b = b?;
    Ok(WorkspaceBytes { shared: a.shared.max(b.shared), each_worker: a.each_worker.max(b.each_worker) })
}

fn join_tensors(a: Ceiling<LargestTensor>, b: Ceiling<LargestTensor>) -> Ceiling<LargestTensor> {
    let a = a?;
    let b = b?;
    // Where a run decides the rank, the general form of a model may have more axes than the other.
    let along = |axis: usize| a.shape.get(axis).max(b.shape.get(axis)).copied();
    Ok(LargestTensor {
        shape: (0..).map_while(along).collect(),
        elements: a.elements.max(b.elements),
        bytes: a.bytes.max(b.bytes),
    })
}
