//! Views made inside a kernel. Bounds are run-time values and no block fails, so a view that
//! would leave its tensor is cut short, or is empty.
//!
//! A view is a reference, as a parameter is, so the two go to the same helpers. Its tensor owns it.

use std::any::Any;
use std::cell::RefCell;
use std::ops::{Bound, RangeBounds};
use std::rc::Rc;

use tile_ir::CompareOp::{Eq, Gt, Lt};
use tile_ir::check::Expectation;
use tile_ir::{MAX_RANK, Mistake};

use super::KernelTensor;
use super::layout::{Layout, Placement, one_element};
use crate::shape::{mistake, permutation};
use crate::trace::flatten::Flatten;
use crate::{CompileTime, Element, IntoTile, Tile, scalar, select, trace};

/// The views made from one tensor, which last as long as it does.
#[derive(Debug, Default)]
pub(super) struct Views(RefCell<Vec<Rc<dyn Any>>>);

type View<T, const N: usize> = KernelTensor<T, N, [(); 0]>;

impl Views {
    fn add<T: Element, const N: usize>(&self, layout: Option<Layout>) -> &KernelTensor<T, N> {
        let view = Rc::new(View::<T, N>::new(layout.unwrap_or_else(|| Layout::poisoned(N))));
        let place = Rc::as_ptr(&view);
        self.0.borrow_mut().push(view);
        // SAFETY: the list keeps the view alive, and lets go of it or lends it mutably only through
        // `&mut self`.
        unsafe { &*place }
    }

    fn add_mut<T: Element, const N: usize>(
        &mut self,
        layout: Option<Layout>,
    ) -> &mut KernelTensor<T, N> {
        self.add::<T, N>(layout);
        let newest = self.0.get_mut().last_mut().and_then(Rc::get_mut);
        newest.and_then(|view| view.downcast_mut::<View<T, N>>()).expect("it has just been added")
    }
}

/// One entry of a slice's list, in a form that all ranges share.
pub fn bounds(range: impl RangeBounds<Tile<usize>>) -> (Bound<Tile<usize>>, Bound<Tile<usize>>) {
    (range.start_bound().cloned(), range.end_bound().cloned())
}

macro_rules! views {
    ($($(#[$doc:meta])* $name:ident $name_mut:ident[$($generics:tt)*]($($argument:ident: $ty:ty),*) -> $rank:tt;)*) => {$(
        $(#[$doc])*
        pub fn $name<$($generics)*>(&self, $($argument: $ty),*) -> &KernelTensor<T, $rank> {
            self.views.add(self.layout.clone().$name($($argument),*))
        }

        #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), but writable.")]
        pub fn $name_mut<$($generics)*>(&mut self, $($argument: $ty),*) -> &mut KernelTensor<T, $rank> {
            self.views.add_mut(self.layout.clone().$name($($argument),*))
        }
    )*};
}

impl<T: Element, const N: usize> KernelTensor<T, N> {
    views! {
        /// The elements in one range for each axis, cut off at the tensor's ends: `x.slice([a..b, ..])`.
        slice slice_mut[I: IntoTile<usize> + Copy](ranges: [impl RangeBounds<I>; N]) -> N;
        /// The view whose axis `i` is this tensor's axis `order[i]`.
        permute permute_mut[](order: [usize; N]) -> N;
        /// This tensor backwards along `axis`.
        flip flip_mut[](axis: impl CompileTime<usize>) -> N;
        /// The same elements in row-major order, with other extents, which may be run-time values.
        ///
        /// Their product must be the number of elements, and strides must be able to express the view.
        /// The launch fails if its arguments show that the first block would break this, as does a
        /// checked launch if any block does. Otherwise, and for an empty tensor, each extent is then 0.
        reshape reshape_mut[const M: usize](shape: [impl IntoTile<usize>; M]) -> M;
    }
}

macro_rules! ranks {
    ($($rank:literal => $lower:literal,)*) => {$(
        impl<T: Element> KernelTensor<T, $rank> {
            views! {
                /// The elements at `index` along `axis`, without that axis. If the index is outside
                /// the tensor, the view's first extent is 0.
                index_axis index_axis_mut[](axis: impl CompileTime<usize>, index: impl IntoTile<usize>) -> $lower;
            }
        }
    )*};
}

ranks! {
    2 => 1,
    3 => 2,
    4 => 3,
    5 => 4,
    6 => 5,
    7 => 6,
    8 => 7,
}

/// Each of these keeps the promise of a [`Layout`]. Where an extent is 0 the offset may be anything.
impl Layout {
    /// What stands for a view after a mistake: every access gives poison in silence.
    fn poisoned(rank: usize) -> Layout {
        Layout { extents: vec![Flatten::poisoned(); rank], fields: Vec::new() }
    }

    /// Moves the first element `steps` along `axis`.
    fn advance(&mut self, axis: usize, steps: Tile<usize>) {
        for field in &mut self.fields {
            field.offset += steps.cast::<i64>() * field.strides[axis];
        }
    }

    fn slice<I: IntoTile<usize> + Copy, const N: usize>(
        mut self,
        ranges: [impl RangeBounds<I>; N],
    ) -> Option<Layout> {
        let limit = |bound: Bound<&I>, is_start: bool| {
            let (Bound::Included(&at) | Bound::Excluded(&at)) = bound else { return None };
            let at = one_element(at.into_tile(), "a bound", "a slice has one range for each axis");
            let as_written = matches!(bound, Bound::Included(_)) == is_start;
            Some(if as_written { at } else { at.saturating_add(1) })
        };
        for (axis, range) in ranges.iter().enumerate() {
            if let Some(end) = limit(range.end_bound(), false) {
                self.extents[axis] = self.extents[axis].min(end);
            }
            if let Some(start) = limit(range.start_bound(), true) {
                self.extents[axis] = self.extents[axis].saturating_sub(start);
                self.advance(axis, start);
            }
        }
        Some(self)
    }

    fn index_axis(
        mut self,
        axis: impl CompileTime<usize>,
        index: impl IntoTile<usize>,
    ) -> Option<Layout> {
        let axis = axis.into_constant();
        self.has_axis(axis)?;
        let index =
            one_element(index.into_tile(), "an index", "`gather` takes an index for each lane");
        self.advance(axis, index);
        self.fields.iter_mut().for_each(|field| _ = field.strides.remove(axis));
        let inside = index.compare(Lt, self.extents.remove(axis));
        self.extents[0] = select::<usize>(inside, self.extents[0], 0);
        Some(self)
    }

    fn permute<const N: usize>(mut self, order: [usize; N]) -> Option<Layout> {
        permutation(&order)?;
        self.extents = order.map(|axis| self.extents[axis]).into();
        for field in &mut self.fields {
            field.strides = order.map(|axis| field.strides[axis]).into();
        }
        Some(self)
    }

    fn flip(mut self, axis: impl CompileTime<usize>) -> Option<Layout> {
        let axis = axis.into_constant();
        self.has_axis(axis)?;
        self.advance(axis, self.extents[axis] - 1);
        self.fields.iter_mut().for_each(|field| field.strides[axis] = -field.strides[axis]);
        Some(self)
    }

    fn reshape<const M: usize>(mut self, shape: [impl IntoTile<usize>; M]) -> Option<Layout> {
        if !(1..=MAX_RANK).contains(&M) {
            let message = format!("a view has 1 to {MAX_RANK} axes, but this one has {M}");
            return mistake(
                Mistake::Rank,
                message,
                "merge neighbouring axes, or keep one of extent 1",
            );
        }
        let shape =
            shape.map(|it| one_element(it.into_tile(), "an extent", "give one for each axis"));
        let (old, new) = (Digits::of(&self.extents), Digits::of(&shape));
        let mut possible = old.total.compare(Eq, new.total) & !new.overflows;
        for field in &mut self.fields {
            possible &= old.breaks_only_between(&new, field);
            field.strides = old.strides_for(&new, field);
        }
        let lengths = [old.total, select::<usize>(new.overflows, usize::MAX, new.total)];
        expect_reshape(possible | old.total.compare(Eq, 0), lengths);
        self.extents = shape.map(|extent| select::<usize>(possible, extent, 0)).into();
        Some(self)
    }
}

/// Has a launch report it, where it can, if `holds` is false.
fn expect_reshape(holds: Tile<bool>, [from, to]: [Tile<usize>; 2]) {
    let fails = !holds;
    trace::with(|tracer| {
        tracer.value(fails.handle)?;
        let lengths = [tracer.value(from.handle)?, tracer.value(to.handle)?];
        tracer.builder.expect(Expectation::Reshape { lengths });
        Some(())
    });
}

/// The axes of a shape as the digits of a row-major position.
struct Digits<'a> {
    extents: &'a [Tile<usize>],
    /// How many positions one step along each axis passes.
    weights: Vec<Tile<usize>>,
    total: Tile<usize>,
    overflows: Tile<bool>,
}

impl Digits<'_> {
    fn of(extents: &[Tile<usize>]) -> Digits<'_> {
        let (mut weights, mut total, mut overflows) = (Vec::new(), scalar(1_usize), scalar(false));
        for &extent in extents.iter().rev() {
            weights.insert(0, total);
            let (product, wrapped) = total.overflowing_mul(extent);
            (total, overflows) = (product, overflows | wrapped);
        }
        Digits { extents, weights, total, overflows }
    }

    /// Whether each axis of `field` continues the evenly spaced run of those after it, or else
    /// starts where an axis of `new` does.
    fn breaks_only_between(&self, new: &Digits<'_>, field: &Placement) -> Tile<bool> {
        let (mut holds, mut next) = (scalar(true), scalar(0_i64));
        for (axis, &stride) in field.strides.iter().enumerate().rev() {
            let moves = self.extents[axis].compare(Gt, 1);
            let starts = new.weights.iter().map(|weight| weight.compare(Eq, self.weights[axis]));
            holds &= starts.fold(!moves | stride.compare(Eq, next), |a, b| a | b);
            next = select::<i64>(moves, stride * self.extents[axis].cast::<i64>(), next);
        }
        holds
    }

    /// An axis of `new` has the stride of the old axis that starts with it, or else continues a run.
    fn strides_for(&self, new: &Digits<'_>, field: &Placement) -> Vec<Tile<i64>> {
        let Some((&last, outer)) = field.strides.split_last() else {
            return vec![scalar(0); new.extents.len()];
        };
        let (mut strides, mut stride) = (Vec::new(), last);
        for (&weight, extent) in new.weights.iter().zip(new.extents).rev() {
            for (axis, &old) in outer.iter().enumerate() {
                let starts =
                    self.extents[axis].compare(Gt, 1) & self.weights[axis].compare(Eq, weight);
                stride = select::<i64>(starts, old, stride);
            }
            strides.insert(0, stride);
            stride *= extent.cast::<i64>();
        }
        strides
    }
}
