//! Tensors that are views into a larger buffer, the rest of which is guard elements.
//!
//! An input's guards are NaN where its type allows, so that even a stray read multiplied by zero
//! shows. An output's are checked whenever it is read.

use std::fmt::Debug;

use tile_kernel::{Device, Tensor, ViewMut};

use super::array::index_of;
use super::{Array, Value};

/// Guard elements at each end: a whole number of 16-byte vectors of any type.
const MARGIN: usize = 64;
const GUARD: f64 = 101.0;

/// How a view lies in its buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// Row-major and aligned, as a tensor of its own is.
    Dense,
    /// Row-major, one element off alignment.
    Offset,
    /// Sliced from a tensor with longer rows, each aligned.
    Pitched,
    /// Sliced from the middle of a tensor that is larger along every axis.
    Sliced,
    /// Backwards along every axis.
    Reversed,
    /// Column-major.
    Transposed,
    /// Every second element, so that no stride is 1.
    Spread,
}

impl Placement {
    pub const ALL: [Placement; 7] = {
        use Placement::*;
        [Dense, Offset, Pitched, Sliced, Reversed, Transposed, Spread]
    };

    /// The row-major tensor that the view is made from.
    fn parent<const N: usize>(self, shape: [usize; N]) -> [usize; N] {
        std::array::from_fn(|axis| match self {
            Placement::Pitched if axis == N - 1 => (shape[axis] + 1).next_multiple_of(16),
            Placement::Sliced => shape[axis] + 3,
            Placement::Transposed => shape[N - 1 - axis],
            _ => shape[axis],
        })
    }

    /// Where the parent starts in the buffer, its length, and the step between its elements.
    fn span<const N: usize>(self, shape: [usize; N]) -> (usize, usize, usize) {
        let start = MARGIN + usize::from(self == Placement::Offset);
        (start, self.parent(shape).iter().product(), 1 + usize::from(self == Placement::Spread))
    }

    /// Where each element of the view is in the buffer, worked out without the runtime's help.
    fn offsets<const N: usize>(self, shape: [usize; N]) -> impl Iterator<Item = usize> {
        let ((start, _, step), parent) = (self.span(shape), self.parent(shape));
        (0..shape.iter().product()).map(move |at| {
            let index = index_of(at, shape);
            let in_parent = |axis: usize| match self {
                Placement::Sliced => index[axis] + 1,
                Placement::Reversed => shape[axis] - 1 - index[axis],
                Placement::Transposed => index[N - 1 - axis],
                _ => index[axis],
            };
            start + step * (0..N).fold(0, |at, axis| at * parent[axis] + in_parent(axis))
        })
    }
}

/// A view with guards around it.
pub struct Guarded<T, const N: usize> {
    buffer: Tensor<T, 1>,
    shape: [usize; N],
    placement: Placement,
    guard: T,
}

impl<T: Value, const N: usize> Guarded<T, N> {
    /// A view that holds `values`.
    pub fn input(device: &Device, values: &Array<N>, placement: Placement) -> Self {
        let guard = if T::is_float() { f64::NAN } else { GUARD };
        Guarded::new(device, values.shape, &values.data, placement, T::of(guard))
    }

    /// A view that holds `values`, for a kernel to change.
    pub fn in_place(device: &Device, values: &Array<N>, placement: Placement) -> Self {
        Guarded::new(device, values.shape, &values.data, placement, T::of(GUARD))
    }

    /// A view for a kernel to fill. It starts as guards, so that a missing store shows.
    pub fn output(device: &Device, shape: [usize; N], placement: Placement) -> Self {
        Guarded::new(device, shape, &[], placement, T::of(GUARD))
    }

    fn new(
        device: &Device,
        shape: [usize; N],
        values: &[f64],
        placement: Placement,
        guard: T,
    ) -> Self {
        let (start, len, step) = placement.span(shape);
        let mut host = vec![guard; start + len * step + MARGIN];
        for (&value, offset) in values.iter().zip(placement.offsets(shape)) {
            host[offset] = T::of(value);
        }
        let buffer = Tensor::from_slice(device, &host, [host.len()]).unwrap();
        Guarded { buffer, shape, placement, guard }
    }

    /// The view, to pass as an input or an output.
    pub fn view(&mut self) -> ViewMut<'_, T, N> {
        self.try_view().unwrap()
    }

    fn try_view(&mut self) -> Result<ViewMut<'_, T, N>, tile_kernel::Error> {
        let (shape, placement) = (self.shape, self.placement);
        let (start, len, step) = placement.span(shape);
        let span = start..start + len * step;
        let elements =
            self.buffer.slice_mut([span])?.reshape([len, step])?.slice([0..len, 0..1])?;
        let parent = elements.reshape(placement.parent(shape))?;
        match placement {
            Placement::Pitched => parent.slice(shape.map(|extent| 0..extent)),
            Placement::Sliced => parent.slice(shape.map(|extent| 1..extent + 1)),
            Placement::Reversed => (0..N).try_fold(parent, ViewMut::flip),
            Placement::Transposed => parent.permute(std::array::from_fn(|axis| N - 1 - axis)),
            Placement::Dense | Placement::Offset | Placement::Spread => Ok(parent),
        }
    }

    /// The view's elements, once its guards are known to be whole.
    #[track_caller]
    pub fn read(&self, case: impl Debug) -> Vec<T> {
        let mut host = self.buffer.to_vec().unwrap();
        let take = |offset| std::mem::replace(&mut host[offset], self.guard);
        let values = self.placement.offsets(self.shape).map(take).collect();
        let broken = host.iter().position(|element| element.exact() != self.guard.exact());
        assert_eq!(broken, None, "a guard was overwritten: {}", self.describe(&case));
        values
    }

    /// Asserts that the view holds `expected`, rounded to its type.
    #[track_caller]
    pub fn assert_equals(&self, expected: &Array<N>, case: impl Debug) {
        self.assert_close(&expected.map(|value| T::of(value).as_f64()), 0.0, 0.0, case);
    }

    /// Asserts that each element is within `absolute + relative * |expected|`.
    #[track_caller]
    pub fn assert_close(
        &self,
        expected: &Array<N>,
        absolute: f64,
        relative: f64,
        case: impl Debug,
    ) {
        assert_eq!(self.shape, expected.shape);
        for (at, (found, &expected)) in self.read(&case).iter().zip(&expected.data).enumerate() {
            let found = found.as_f64();
            assert!(
                found == expected
                    || (found.is_nan() && expected.is_nan())
                    || (expected.is_finite()
                        && (found - expected).abs() <= absolute + relative * expected.abs()),
                "found {found}, not {expected}, at {:?} of {}",
                index_of(at, self.shape),
                self.describe(&case),
            );
        }
    }

    fn describe(&self, case: &dyn Debug) -> String {
        let Guarded { buffer, shape, placement, .. } = self;
        let element = std::any::type_name::<T>();
        format!("{placement:?} {element} {shape:?} on {}, in case {case:?}", buffer.device())
    }
}

#[test]
#[should_panic(expected = "a guard was overwritten")]
fn one_element_past_the_end_is_noticed() {
    let mut x =
        Guarded::<f32, 1>::in_place(&Device::cpu(), &Array::counting([4]), Placement::Dense);
    x.shape = [3];
    x.read(());
}
