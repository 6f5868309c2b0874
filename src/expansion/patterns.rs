//! Tests a value of either stage against a literal, a constant or a range.

use std::ops::{Bound, RangeBounds};

use tile_ir::CompareOp;

use super::probe::{Probe, probe_element};
use super::structs::any;
use crate::{Primitive, Tile};

impl<U> Probe<U> {
    /// A probe of this value, and of a pattern as a range.
    pub fn against<B>(&self, _: B) -> Probe<(U, B)> {
        probe_element()
    }
}

impl<T: Primitive, B: RangeBounds<T>> Probe<(Tile<T>, B), 0> {
    /// Whether `value` matches a literal, a constant or a range.
    pub fn is_within(&self, value: &Tile<T>, bounds: B, _: fn(&T) -> bool) -> Tile<bool> {
        let side = |bound: Bound<&T>, closed, open| match bound {
            Bound::Included(&bound) => value.compare(closed, bound),
            Bound::Excluded(&bound) => value.compare(open, bound),
            Bound::Unbounded => crate::scalar(true),
        };
        match (bounds.start_bound(), bounds.end_bound()) {
            (start, end @ Bound::Included(&only)) if start == end => {
                value.compare(CompareOp::Eq, only)
            }
            (start, end) => {
                side(start, CompareOp::Ge, CompareOp::Gt) & side(end, CompareOp::Le, CompareOp::Lt)
            }
        }
    }
}

impl<T: Primitive, B> Probe<(Tile<T>, B), 1> {
    /// Adds no error to that of the pattern, which is not of a `T`.
    pub fn is_within(&self, _: &Tile<T>, _: B, _: fn(&T) -> bool) -> Tile<bool> {
        any()
    }
}

impl<U, B> Probe<(U, B), 3> {
    /// Rust's own test.
    pub fn is_within(&self, value: &U, _: B, matches: fn(&U) -> bool) -> bool {
        matches(value)
    }
}
