//! `ndarray`: copies on any device, and views of the same memory on the CPU.

use ndarray::{
    Array, ArrayRef, ArrayView, ArrayViewMut, Axis, Dim, Dimension, RawArrayViewMut, ShapeBuilder,
};

use crate::{Device, Element, Error, Tensor, View, ViewMut};

type Rank<const N: usize> = Dim<[usize; N]>;

fn dim<const N: usize>(extents: [usize; N]) -> Rank<N>
where
    Rank<N>: Dimension,
{
    let mut dim = Rank::<N>::zeros(N);
    dim.slice_mut().copy_from_slice(&extents);
    dim
}

impl<T: Element, const N: usize> Tensor<T, N>
where
    Rank<N>: Dimension,
{
    /// A copy of an array of any layout.
    pub fn from_array(device: &Device, array: &ArrayRef<T, Rank<N>>) -> Result<Self, Error> {
        let (dense, shape) =
            (array.as_standard_layout(), std::array::from_fn(|at| array.shape()[at]));
        Tensor::from_slice(device, dense.as_slice().expect("the layout is standard"), shape)
    }

    /// A copy of the elements, once the work queued on them is done.
    pub fn to_array(&self) -> Result<Array<T, Rank<N>>, Error> {
        Ok(Array::from_shape_vec(dim(self.shape()), self.to_vec()?).expect("the lengths are equal"))
    }

    /// The same memory as an array, if it is on the CPU.
    pub fn as_array(&self) -> Result<ArrayView<'_, T, Rank<N>>, Error> {
        // SAFETY: the elements are valid, and borrowed. No work on the CPU outlasts its call.
        Ok(unsafe { self.as_raw_array()?.deref_into_view() })
    }

    /// Like [`Tensor::as_array`], to write.
    pub fn as_array_mut(&mut self) -> Result<ArrayViewMut<'_, T, Rank<N>>, Error> {
        // SAFETY: as above, and the borrow is exclusive.
        Ok(unsafe { self.as_raw_array()?.deref_into_view_mut() })
    }

    fn as_raw_array(&self) -> Result<RawArrayViewMut<T, Rank<N>>, Error> {
        if *self.device() != Device::cpu() {
            let reason = format!("it is on {}; copy it with `to_array`", self.device());
            return Err(Error::Convert { what: "a tensor to an array view", reason });
        }
        let (shape, strides) = (self.shape(), self.strides());
        if self.is_empty() {
            // SAFETY: there are no elements, and `ndarray` gives such a shape no strides.
            return Ok(unsafe {
                RawArrayViewMut::from_shape_ptr(dim(shape), std::ptr::dangling_mut())
            });
        }
        // `ndarray` takes no negative stride, so those axes are given forwards and then reversed.
        let reversed = || (0..N).filter(|&axis| strides[axis] < 0);
        let below: isize = reversed().map(|axis| (shape[axis] - 1) as isize * strides[axis]).sum();
        let layout = dim(shape).strides(dim(strides.map(isize::unsigned_abs)));
        let lowest = (self.address() as *mut T).wrapping_offset(below);
        // SAFETY: these are the tensor's own elements.
        let mut array = unsafe { RawArrayViewMut::from_shape_ptr(layout, lowest) };
        reversed().for_each(|axis| array.invert_axis(Axis(axis)));
        Ok(array)
    }

    /// # Safety
    /// The tensor is used only as, and while, the array is borrowed.
    unsafe fn over(first: *const T, shape: &[usize], strides: &[isize]) -> Result<Self, Error> {
        let (shape, strides) =
            (std::array::from_fn(|at| shape[at]), std::array::from_fn(|at| strides[at]));
        // SAFETY: the caller's promise. No work on the CPU outlasts its call.
        unsafe { Tensor::foreign(&Device::cpu(), first as u64, shape, strides, Box::new(())) }
    }
}

/// A view on the CPU of the array's own memory. A broadcast array is an error.
impl<'a, T: Element, const N: usize> TryFrom<ArrayView<'a, T, Rank<N>>> for View<'a, T, N>
where
    Rank<N>: Dimension,
{
    type Error = Error;

    fn try_from(array: ArrayView<'a, T, Rank<N>>) -> Result<Self, Error> {
        // SAFETY: the view keeps the array's borrow.
        unsafe { Tensor::over(array.as_ptr(), array.shape(), array.strides()) }.map(View::over)
    }
}

/// A writable view on the CPU of the array's own memory.
impl<'a, T: Element, const N: usize> TryFrom<ArrayViewMut<'a, T, Rank<N>>> for ViewMut<'a, T, N>
where
    Rank<N>: Dimension,
{
    type Error = Error;

    fn try_from(mut array: ArrayViewMut<'a, T, Rank<N>>) -> Result<Self, Error> {
        let first = array.as_mut_ptr();
        // SAFETY: the view keeps the array's exclusive borrow.
        unsafe { Tensor::over(first, array.shape(), array.strides()) }.map(ViewMut::over)
    }
}
