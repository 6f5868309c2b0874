//! Tile shapes and axis permutations, both valid once built.

use std::fmt;
use std::ops::Deref;

/// The most axes that a tile or a tensor can have.
pub const MAX_RANK: usize = 8;

/// The most elements that one tile can have.
pub const MAX_TILE_ELEMENTS: usize = 1 << 24;

/// Why a list of extents is not a tile shape.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShapeError {
    /// More than [`MAX_RANK`] axes.
    #[error("a tile has at most {MAX_RANK} axes, but this one has {0}")]
    TooManyAxes(usize),
    /// An extent of zero.
    #[error("a tile cannot be empty, but its shape is {0:?}")]
    Empty(Vec<usize>),
    /// More than [`MAX_TILE_ELEMENTS`] elements.
    #[error("a tile has at most {MAX_TILE_ELEMENTS} elements, but its shape is {0:?}")]
    TooLarge(Vec<usize>),
}

/// The extents of a tile, outermost first. It dereferences to a slice.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    rank: u8,
    extents: [usize; MAX_RANK],
}

impl Shape {
    /// The shape of a scalar: no axes, one element.
    pub const SCALAR: Shape = Shape { rank: 0, extents: [1; MAX_RANK] };

    /// Checks `extents` against the limits on tiles.
    pub fn new(extents: &[usize]) -> Result<Shape, ShapeError> {
        if extents.len() > MAX_RANK {
            return Err(ShapeError::TooManyAxes(extents.len()));
        }
        match extents.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent)) {
            0 => return Err(ShapeError::Empty(extents.to_vec())),
            count if count > MAX_TILE_ELEMENTS => {
                return Err(ShapeError::TooLarge(extents.to_vec()));
            }
            _ => {}
        }
        let mut shape = Shape { rank: extents.len() as u8, ..Shape::SCALAR };
        shape.extents[..extents.len()].copy_from_slice(extents);
        Ok(shape)
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.rank.into()
    }

    /// The number of elements, at least one.
    pub fn elements(&self) -> usize {
        self.iter().product()
    }

    /// This shape with another extent on `axis`.
    ///
    /// # Panics
    /// If the result is past the limits on tiles, which a smaller, non-zero extent never is.
    pub fn with_extent(mut self, axis: usize, extent: usize) -> Shape {
        self.extents[axis] = extent;
        Shape::new(&self).expect("the new extent keeps the shape valid")
    }

    /// This shape with extent 1 on all but the chosen axes.
    pub fn keeping(mut self, chosen: impl Fn(usize) -> bool) -> Shape {
        (0..self.rank()).filter(|&axis| !chosen(axis)).for_each(|axis| self.extents[axis] = 1);
        self
    }

    /// The axes whose extent is not 1.
    pub fn long_axes(self) -> impl Iterator<Item = usize> + Clone {
        (0..self.rank()).filter(move |&axis| self[axis] > 1)
    }

    /// Whether a reshape to `other` only adds and drops axes of extent 1.
    pub fn differs_by_units(self, other: Shape) -> bool {
        self.long_axes().map(|axis| self[axis]).eq(other.long_axes().map(|axis| other[axis]))
    }

    /// This shape with axes of extent 1 put in front, to make at least `rank` axes.
    pub fn with_rank(self, rank: usize) -> Shape {
        let added = rank.saturating_sub(self.rank());
        let mut shape = Shape { rank: self.rank + added as u8, ..Shape::SCALAR };
        shape.extents[added..added + self.rank()].copy_from_slice(&self);
        shape
    }

    /// The extents that both shapes broadcast to by NumPy's rule, or the two that clash.
    pub fn broadcast_extents(self, other: Shape) -> Result<Vec<usize>, (usize, usize)> {
        let (left, right) = (self.with_rank(other.rank()), other.with_rank(self.rank()));
        let join = |(&a, &b): (&usize, &usize)| {
            if a == b || a == 1 || b == 1 { Ok(a.max(b)) } else { Err((a, b)) }
        };
        left.iter().zip(right.iter()).map(join).collect()
    }

    /// The shape that both broadcast to by NumPy's rule, if there is one within the limits.
    pub fn broadcast(self, other: Shape) -> Option<Shape> {
        if self == other {
            return Some(self);
        }
        Shape::new(&self.broadcast_extents(other).ok()?).ok()
    }

    /// The shape whose axis `i` is this one's axis `order[i]`.
    pub fn permuted(self, order: Permutation) -> Shape {
        let mut shape = self;
        for (axis, from) in order.iter().enumerate() {
            shape.extents[axis] = self.extents[from];
        }
        shape
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.extents[..self.rank()]
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}

/// An order of axes: axis `i` of the result is axis `order[i]` of the operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Permutation {
    rank: u8,
    order: [u8; MAX_RANK],
}

impl Permutation {
    /// Checks that `order` names each of `0..order.len()` once.
    pub fn new(order: &[usize]) -> Option<Permutation> {
        if order.len() > MAX_RANK || !(0..order.len()).all(|axis| order.contains(&axis)) {
            return None;
        }
        let at = |axis| order.get(axis).map_or(0, |&from| from as u8);
        Some(Permutation { rank: order.len() as u8, order: std::array::from_fn(at) })
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        self.rank.into()
    }

    /// The operand's axis that becomes `axis` of the result.
    pub fn source(self, axis: usize) -> usize {
        self.order[..self.rank()][axis].into()
    }

    /// The operand's axis for each axis of the result.
    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        self.order.into_iter().take(self.rank()).map(usize::from)
    }

    /// The permutation that undoes this one.
    pub fn inverse(self) -> Permutation {
        let mut inverse = self;
        for (axis, from) in self.iter().enumerate() {
            inverse.order[from] = axis as u8;
        }
        inverse
    }
}
