//! Any element's tiles as a flat list of IR values, so that each function is written once for all.

use tile_ir::{Diagnostic, Mistake, OpKind, Shape};

use crate::trace::flatten::{Flatten, handles, replace};
use crate::trace::{self, Handle};

/// The IR values of `value`, one for each primitive field.
pub(crate) fn parts(mut value: impl Flatten) -> Vec<Handle> {
    handles(&mut [&mut value])
}

/// The inverse of [`parts`]. Fields are poison where `parts` runs out.
pub(crate) fn assemble<T: Flatten>(parts: impl IntoIterator<Item = Handle>) -> T {
    let mut value = T::poisoned();
    replace(&mut [&mut value], parts.into_iter().collect());
    value
}

pub(crate) fn zip_parts<T: Flatten>(a: T, b: T, join: impl Fn(Handle, Handle) -> Handle) -> T {
    assemble(parts(a).into_iter().zip(parts(b)).map(|(a, b)| join(a, b)))
}

/// The shape that the fields of `value` broadcast to, unless a mistake has been reported.
pub(crate) fn known_shape(value: impl Flatten) -> Option<Shape> {
    common_shape(&parts(value))
}

pub(crate) fn common_shape(parts: &[Handle]) -> Option<Shape> {
    trace::with(|tracer| {
        parts.iter().try_fold(Shape::SCALAR, |joined, &part| {
            let shape = tracer.shape(part)?;
            joined.broadcast(shape).or_else(|| {
                let message = format!("shapes {joined} and {shape} do not match");
                let help = "tiles that are used together must broadcast to one shape: counting from the last axis, extents must be equal or 1";
                let mistake = Diagnostic::new(Mistake::Shape, tracer.span(), message);
                tracer.report(mistake.help(help))
            })
        })
    })
}

/// `parts`, each broadcast to the shape of all, and that shape.
pub(crate) fn aligned(parts: &[Handle]) -> Option<(Vec<Handle>, Shape)> {
    let shape = common_shape(parts)?;
    let align = |&part| match common_shape(&[part]) {
        Some(own) if own == shape => part,
        _ => trace::emit(OpKind::Broadcast(shape), &[part]),
    };
    Some((parts.iter().map(align).collect(), shape))
}

/// `value` with the op `kind` applied to each field.
pub(crate) fn apply<T: Flatten>(value: T, kind: Option<OpKind>) -> T {
    let Some((kind, (parts, _))) = kind.zip(aligned(&parts(value))) else { return T::poisoned() };
    assemble(parts.into_iter().map(|part| trace::emit(kind, &[part])))
}

/// What `make` gives, or poison if it has reported a mistake or met an earlier one.
pub(crate) fn or_poison<T: Flatten>(make: impl FnOnce() -> Option<T>) -> T {
    make().unwrap_or_else(T::poisoned)
}
