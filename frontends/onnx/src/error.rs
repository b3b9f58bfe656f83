//! Why a model cannot be imported.

use std::{fmt, io};

use olc_ir::graph::BuildError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The file breaks ONNX's rules, or cannot be read.
    Invalid,
    /// The model is valid, and olc cannot compile it.
    Unsupported,
    /// The options do not fit the model.
    Usage,
    /// There is no room to map a file.
    Memory,
}

/// An operator's message is the words that follow its node's name: "needs a tensor of rank 2".
#[derive(Clone, Debug)]
pub struct ImportError {
    pub kind: ErrorKind,
    pub message: String,
    /// What the user can do about it.
    pub help: Option<String>,
    /// Whether the message already says where the fault is.
    located: bool,
    /// Whether an operator refused what it was given, which matters only if its node runs.
    pub(crate) misfit: bool,
}

pub(crate) type Error = ImportError;
pub(crate) type Result<T> = std::result::Result<T, Error>;

impl ImportError {
    fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, message, help: None, located: false, misfit: false }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message.into())
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message.into())
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message.into())
    }

    /// For a file that the system does not give. `message` says which.
    pub(crate) fn unreadable(message: impl fmt::Display, cause: &io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::OutOfMemory => Self::new(ErrorKind::Memory, format!("{message}: memory ran out")),
            _ => Self::invalid(format!("{message}: {cause}")),
        }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Gives the message its subject, unless it has one.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        if !self.located {
            self.message = format!("{subject} {}", self.message);
        }
        self.whole()
    }

    /// Marks the message as one that needs no subject.
    pub(crate) fn whole(self) -> Self {
        Self { located: true, ..self }
    }

    /// Marks an error that an operator gave, unless it only passed it on from a subgraph.
    pub(crate) fn of_operator(self) -> Self {
        Self { misfit: self.misfit || (!self.located && self.kind == ErrorKind::Invalid), ..self }
    }

    /// Whether it is about the node that is being imported, rather than a subgraph or the model.
    pub(crate) fn is_of_node(&self) -> bool {
        !self.located
    }

    /// The message as words that follow the name of the node at fault, or of one around that.
    pub(crate) fn predicate(&self) -> String {
        if self.located { format!("fails: {}", self.message) } else { self.message.clone() }
    }

    pub(crate) fn in_file(self, path: &std::path::Path) -> Self {
        Self { message: format!("{}: {}", path.display(), self.message), ..self }
    }
}

impl From<BuildError> for ImportError {
    fn from(error: BuildError) -> Self {
        Self::invalid(error.0)
    }
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl std::error::Error for ImportError {}
