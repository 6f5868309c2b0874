//! Tensors as text, in the form that `ndarray` gives its arrays. Only what is shown is read.

use std::fmt::{self, Formatter};
use std::ops::Range;

use crate::{Element, Error, Tensor};

/// A tensor with this many elements shows only the ends of its long axes.
const MANY: usize = 500;

/// The ranges of an axis to show: all of it, or its two ends.
fn shown(extent: usize, axes_after: usize, abridged: bool) -> Vec<Range<usize>> {
    let (longest, end) = if axes_after < 2 { (11, 5) } else { (6, 3) };
    let whole = std::iter::once(0..extent);
    if abridged && extent > longest { vec![0..end, extent - end..extent] } else { whole.collect() }
}

struct Excerpt<T> {
    axes: Vec<Vec<Range<usize>>>,
    /// In row-major order.
    elements: Vec<T>,
}

impl<T: Element> Excerpt<T> {
    fn of<const N: usize>(tensor: &Tensor<T, N>, in_full: bool) -> Result<Excerpt<T>, Error> {
        let abridged = !in_full && tensor.len() >= MANY;
        let axes = (0..N).map(|axis| shown(tensor.dim(axis), N - 1 - axis, abridged)).collect();
        let mut excerpt = Excerpt { axes, elements: Vec::new() };
        excerpt.read(tensor, tensor.shape().map(|extent| 0..extent), 0)?;
        Ok(excerpt)
    }

    /// Reads what is shown of `part`, whose axes from `axis` on are still whole.
    fn read<const N: usize>(
        &mut self,
        tensor: &Tensor<T, N>,
        mut part: [Range<usize>; N],
        axis: usize,
    ) -> Result<(), Error> {
        if self.axes[axis..].iter().all(|ranges| ranges.len() == 1) {
            self.elements.extend(tensor.slice(part)?.to_vec()?);
            return Ok(());
        }
        for range in self.axes[axis].clone() {
            let step = if axis + 1 == N { range.len() } else { 1 };
            for start in range.step_by(step) {
                part[axis] = start..start + step;
                self.read(tensor, part.clone(), axis + 1)?;
            }
        }
        Ok(())
    }
}

/// Writes the `elements` that `axes` show, from `axis` on, in nested brackets.
pub(crate) fn write_axis<T>(
    f: &mut Formatter<'_>,
    axes: &[Vec<Range<usize>>],
    axis: usize,
    elements: &mut impl Iterator<Item = T>,
    write: fn(&T, &mut Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    let Some(ranges) = axes.get(axis) else {
        return elements.next().map_or(Ok(()), |element| write(&element, f));
    };
    let comma = match axes.len() - axis - 1 {
        0 => ", ".into(),
        lines => format!(",{}{}", "\n".repeat(lines), " ".repeat(axis + 1)),
    };
    f.write_str("[")?;
    for range in ranges {
        for index in range.clone() {
            match index {
                0 => {}
                _ if index == range.start => write!(f, "{comma}...{comma}")?,
                _ => f.write_str(&comma)?,
            }
            write_axis(f, axes, axis + 1, elements, write)?;
        }
    }
    f.write_str("]")
}

fn write_tensor<T: Element, const N: usize>(
    f: &mut Formatter<'_>,
    tensor: &Tensor<T, N>,
    write: fn(&T, &mut Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    if tensor.is_empty() {
        return write!(f, "{:[<N$}{:]<N$}", "", "");
    }
    match Excerpt::of(tensor, f.alternate()) {
        Ok(Excerpt { axes, elements }) => write_axis(f, &axes, 0, &mut elements.into_iter(), write),
        // A `fmt::Error` would make `println!` panic.
        Err(error) => write!(f, "<{error}>"),
    }
}

/// Prints the elements once queued work on them is done. `{:#}` leaves none out.
impl<T: Element + fmt::Display, const N: usize> fmt::Display for Tensor<T, N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_tensor(f, self, T::fmt)
    }
}

/// Like `Display`, and then the shape, the strides and the device.
impl<T: Element + fmt::Debug, const N: usize> fmt::Debug for Tensor<T, N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_tensor(f, self, T::fmt)?;
        write!(f, ", shape={:?}, strides={:?}, on {}", self.shape(), self.strides(), self.device())
    }
}
