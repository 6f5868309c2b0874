//! Mistakes in a kernel, drawn over the user's source as rustc would draw them.

use std::fmt;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::{Location, Position, ShapeError, Source, SourceMap, Span};

/// The kind of a [`Diagnostic`], for programs that react to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mistake {
    /// A tile or an index list has the wrong number of axes, or an axis does not exist.
    Rank,
    /// Extents that must agree do not.
    Shape,
    /// An op does not take this element type.
    ElementType,
    /// Padding cannot be skipped here.
    Padding,
    /// The kernel is past a stated limit.
    Limit,
    /// The kernel needs more shared memory than the target has.
    SharedMemory,
    /// The op is not allowed in this place.
    Misplaced,
    /// An assertion on constants failed, or compile-time code panicked.
    Failed,
    /// Two blocks touch one element, and the result depends on their order.
    Race,
    /// A checked launch divided an integer by zero.
    DivisionByZero,
    /// A checked launch had an index outside its tensor.
    OutOfBounds,
    /// The IR breaks its own rules: a fault of whatever made it.
    Malformed,
}

/// One mistake, its place and its fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// What kind of mistake it is.
    pub kind: Mistake,
    /// The headline.
    pub message: String,
    /// Where it is.
    pub span: Span,
    /// What to write under `span`.
    pub label: String,
    /// Other places that bear on it.
    pub related: Vec<(Span, String)>,
    /// What to do about it.
    pub help: Option<String>,
}

impl Diagnostic {
    /// A mistake at `span`.
    pub fn new(kind: Mistake, span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            kind,
            message: message.into(),
            span,
            label: String::new(),
            related: Vec::new(),
            help: None,
        }
    }

    /// A list of extents at `span` that is not a tile shape.
    pub fn bad_shape(span: Span, error: &ShapeError) -> Diagnostic {
        let (kind, help) = match error {
            ShapeError::TooManyAxes(_) => (Mistake::Limit, "merge neighbouring axes"),
            ShapeError::Empty(_) => (
                Mistake::Shape,
                "give every axis an extent of at least 1; a load pads what the tensor lacks",
            ),
            ShapeError::TooLarge(_) => {
                (Mistake::Limit, "use a smaller tile, and more blocks or a loop")
            }
        };
        Diagnostic::new(kind, span, error.to_string()).help(help)
    }

    /// Sets the words under the mistake.
    pub fn label(self, label: impl Into<String>) -> Diagnostic {
        Diagnostic { label: label.into(), ..self }
    }

    /// Points at another place too.
    pub fn related(mut self, span: Span, label: impl Into<String>) -> Diagnostic {
        self.related.push((span, label.into()));
        self
    }

    /// Sets the fix.
    pub fn help(self, help: impl Into<String>) -> Diagnostic {
        Diagnostic { help: Some(help.into()), ..self }
    }
}

/// Every mistake found in one kernel. `Display` and `Debug` both draw them.
#[derive(Clone)]
pub struct Diagnostics {
    items: Vec<Diagnostic>,
    sources: Arc<SourceMap>,
}

impl Diagnostics {
    /// The mistakes `items`, whose spans are in `sources`.
    pub fn new(items: Vec<Diagnostic>, sources: Arc<SourceMap>) -> Diagnostics {
        Diagnostics { items, sources }
    }

    /// The mistakes, in the order found.
    pub fn items(&self) -> &[Diagnostic] {
        &self.items
    }

    /// What their spans refer to.
    pub fn sources(&self) -> &SourceMap {
        &self.sources
    }

    fn report<'a>(&'a self, item: &'a Diagnostic) -> Group<'a> {
        let place = |span| self.sources.location(span);
        let primary = place(item.span).map(|at| (at, AnnotationKind::Primary, item.label.as_str()));
        let related = (item.related.iter().filter(|(span, _)| *span != item.span)).filter_map(
            |(span, label)| Some((place(*span)?, AnnotationKind::Context, label.as_str())),
        );
        let callers = self.sources.call_chain(item.span).skip(1);
        let callers = callers.map(|at| (at, AnnotationKind::Context, "in this call"));
        let mut marks: Vec<Mark<'_>> = primary.into_iter().chain(related).chain(callers).collect();

        let mut group = Group::with_title(Level::ERROR.primary_title(&item.message));
        while let Some(&(first, ..)) = marks.first() {
            let here = marks.extract_if(.., |(at, ..)| at.source == first.source).collect();
            group = draw(group, self.sources.source(first.source), here);
        }
        group.elements(item.help.as_ref().map(|help| Level::HELP.message(help)))
    }
}

type Mark<'a> = (&'a Location, AnnotationKind, &'a str);

/// Adds `marks` over their text, or just the first one's position where the text is not known.
fn draw<'a>(group: Group<'a>, source: &'a Source, marks: Vec<Mark<'a>>) -> Group<'a> {
    let annotate = |&(at, kind, label): &Mark<'a>| {
        let bytes = byte_offset(source, at.start)?..byte_offset(source, at.end.max(at.start))?;
        Some(kind.span(bytes).label((!label.is_empty()).then_some(label)))
    };
    let annotations: Vec<_> = marks.iter().filter_map(annotate).collect();
    if annotations.is_empty() {
        let Position { line, column } = marks[0].0.start;
        return group
            .element(Origin::path(&*source.file).line(line as usize).char_column(column as usize));
    }
    let snippet =
        Snippet::source(&*source.text).path(&*source.file).line_start(source.first_line as usize);
    group.element(snippet.annotations(annotations))
}

fn byte_offset(source: &Source, position: Position) -> Option<usize> {
    let row = position.line.checked_sub(source.first_line)? as usize;
    let mut lines = source.text.split_inclusive('\n');
    let before: usize = lines.by_ref().take(row).map(str::len).sum();
    let line = lines.next()?;
    let mut boundaries = line.char_indices().map(|(at, _)| at).chain([line.len()]);
    Some(before + boundaries.nth(position.column.checked_sub(1)? as usize)?)
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let drawn = self.items.iter().map(|item| Renderer::plain().render(&[self.report(item)]));
        f.write_str(&drawn.collect::<Vec<_>>().join("\n\n"))
    }
}

impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Diagnostics {}
