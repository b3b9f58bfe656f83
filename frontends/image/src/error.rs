//! What is wrong with a pipeline, and where in its file.

use std::fmt;
use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use olc_ir::graph::BuildError;
use olc_onnx::{ErrorKind, ImportError};

/// Bytes of a pipeline's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl From<std::ops::Range<usize>> for Span {
    fn from(range: std::ops::Range<usize>) -> Self {
        Self { start: range.start, end: range.end }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

/// A fault that has yet to be [shown](SourceFile::render) in its file.
///
/// Inside this crate, a message starts as the words that follow its subject: "needs a number".
#[derive(Clone, Debug)]
pub struct Diagnostic {
    kind: ErrorKind,
    message: String,
    has_subject: bool,
    span: Option<Span>,
    /// Other places that explain it.
    notes: Vec<Spanned<String>>,
    help: Option<String>,
}

pub(crate) type Result<T> = std::result::Result<T, Diagnostic>;

/// Returns an error at a span unless a condition holds.
macro_rules! ensure {
    ($holds:expr, $span:expr, $($message:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::error::Diagnostic::invalid(format!($($message)*)).at($span));
        }
    };
}

impl Diagnostic {
    fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, message, has_subject: false, span: None, notes: Vec::new(), help: None }
    }

    /// The file breaks a rule.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message.into())
    }

    /// The file asks for something that olc cannot do.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message.into())
    }

    /// The options do not fit the file.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message.into())
    }

    /// Places it, unless it has a place.
    pub fn at(self, span: Span) -> Self {
        Self { span: self.span.or(Some(span)), ..self }
    }

    /// Points at another place too.
    pub fn note(mut self, span: Span, text: impl Into<String>) -> Self {
        self.notes.push(Spanned { value: text.into(), span });
        self
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Gives the message its subject, unless it has one.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        if !self.has_subject {
            self.message = format!("{subject} {}", self.message);
        }
        self.whole()
    }

    /// Marks the message as one that needs no subject.
    pub(crate) fn whole(self) -> Self {
        Self { has_subject: true, ..self }
    }

    /// The fault of a model that a stage names. What the stage asks of it is in the file, and so is no usage.
    pub(crate) fn of_model(error: ImportError) -> Self {
        let kind = if error.kind == ErrorKind::Usage { ErrorKind::Invalid } else { error.kind };
        Self { help: error.help, ..Self::new(kind, format!("cannot use {}", error.message)) }
    }
}

impl From<BuildError> for Diagnostic {
    fn from(error: BuildError) -> Self {
        Self::invalid(error.0)
    }
}

/// An error of the options that both front ends take.
impl From<ImportError> for Diagnostic {
    fn from(error: ImportError) -> Self {
        Self { help: error.help, ..Self::new(error.kind, error.message).whole() }
    }
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
}

impl SourceFile {
    /// The message, and under it the lines that it is about.
    pub fn render(&self, diagnostic: Diagnostic) -> Error {
        let Diagnostic { kind, message, span, notes, help, .. } = diagnostic;
        let path = self.path.display().to_string();
        let mut text = match span {
            None => format!("{path}: {message}"),
            Some(span) => {
                let range = |span: Span| span.start..span.end;
                let notes = notes
                    .iter()
                    .map(|note| AnnotationKind::Context.span(range(note.span)).label(&note.value));
                let snippet = Snippet::source(&self.text)
                    .path(&path)
                    .annotation(AnnotationKind::Primary.span(range(span)))
                    .annotations(notes);
                Renderer::plain().render(&[Level::ERROR.no_name().primary_title(&message).element(snippet)])
            }
        };
        text.extend(help.map(|help| format!("\n  help: {help}")));
        Error { kind, message: text }
    }
}

/// Why a pipeline cannot be imported.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
