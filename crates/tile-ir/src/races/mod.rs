//! What can be proved of races between blocks, before any block runs.
//!
//! Along each axis of the grid, a store is one of three things:
//!
//! - *Apart*: each block keeps to its own stretch of the tensor. See [`unproved`].
//! - *Colliding*: its place ignores `block_id(axis)`, and its value does not. See [`Suspects`].
//! - Unknown, which is left to a [checked run](crate::check).

mod apart;
mod dependence;
mod witness;

pub use apart::unproved;

use self::dependence::Dependence;
pub(crate) use self::witness::Witness;
use crate::{Diagnostic, Effect, Kernel, Mistake, Op, OpId, OpKind, Scalar, Span, Value};

/// A set of the grid's axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GridAxes(u8);

impl GridAxes {
    /// How many such sets there are.
    pub const COUNT: usize = 8;

    /// Those along which `grid` has more than one block.
    #[inline]
    pub fn long_in(grid: [u64; 3]) -> GridAxes {
        GridAxes((0..3).fold(0, |axes, axis| axes | u8::from(grid[axis] > 1) << axis))
    }

    /// Its number among the sets, below [`GridAxes::COUNT`].
    pub fn index(self) -> usize {
        self.0.into()
    }

    fn iter(self) -> impl Iterator<Item = usize> {
        (0..3).filter(move |axis| self.0 >> axis & 1 == 1)
    }
}

/// The stores of a traced kernel that may collide, given the wrong grid.
///
/// All blocks along some axis decide alike whether to make such a store, and where, from the
/// launch's sizes and scalars alone. A kernel with an ordered atomic has none: it may hold a lock.
#[derive(Debug, Default)]
pub struct Suspects {
    /// Each with the axis that it ignores.
    stores: Vec<(OpId, usize)>,
    axes: GridAxes,
}

impl Suspects {
    /// Finds them.
    pub fn of(kernel: &Kernel) -> Suspects {
        let mut suspects = Suspects::default();
        if is_ordered(kernel) {
            return suspects;
        }
        let dependence = Dependence::of(kernel, None);
        for &(store, path) in &dependence.stores {
            let (value, place) = value_and_place(&kernel[store]);
            let (value, place) = (dependence[value], dependence.of_all(place) | path);
            for axis in (0..3).filter(|&axis| value.blocks[axis].is_some()) {
                if place.blocks[axis].is_none() && !place.data {
                    suspects.stores.push((store, axis));
                    suspects.axes.0 |= 1 << axis;
                }
            }
        }
        suspects
    }

    /// Whether [`Suspects::collisions`] could find any in `grid`.
    #[inline]
    pub fn concern(&self, grid: [u64; 3]) -> bool {
        self.axes.0 & GridAxes::long_in(grid).0 != 0
    }

    /// The stores that are sure to collide in one launch, which is not empty. `given` has the value
    /// of each `argument`, `extent` and `stride`.
    ///
    /// The proof is a pair of blocks, the first and the last along the axis. Both reach the store
    /// and write its first lane, and its value comes from some number on which they differ.
    pub fn collisions(
        &self,
        kernel: &Kernel,
        grid: [u64; 3],
        given: &dyn Fn(OpKind) -> Option<Scalar>,
    ) -> Vec<Diagnostic> {
        let mut found: Vec<Diagnostic> = Vec::new();
        for axis in GridAxes(self.axes.0 & GridAxes::long_in(grid).0).iter() {
            let last = std::array::from_fn(|at| if at == axis { grid[axis] - 1 } else { 0 });
            let pair = [[0; 3], last].map(|block| Witness::of(kernel, block, grid, given));
            let dependence = Dependence::of(kernel, Some(&pair));
            for &(store, _) in self.stores.iter().filter(|&&(_, ignored)| ignored == axis) {
                let op = &kernel[store];
                if pair.iter().all(|block| block.writes.contains(&store))
                    && let Some(cause) = dependence[value_and_place(op).0].blocks[axis]
                    && found.iter().all(|known| known.span != op.span)
                {
                    found.push(collision(kernel, op, (axis, grid[axis]), cause));
                }
            }
        }
        found
    }
}

/// Whether some atomic update orders memory.
pub(crate) fn is_ordered(kernel: &Kernel) -> bool {
    let mut found = false;
    kernel.walk(Kernel::BODY, &mut |op| {
        found |= matches!(op.kind.effect(), Effect::Synchronises(_));
    });
    found
}

/// The last operand of a store or a scatter, and the others.
fn value_and_place(store: &Op) -> (Value, &[Value]) {
    let (&value, place) = store.operands.split_last().expect("a store has a value");
    (value, place)
}

fn collision(kernel: &Kernel, store: &Op, (axis, blocks): (usize, u64), id: Span) -> Diagnostic {
    let Effect::Writes(tensor) = store.kind.effect() else { unreachable!("a store writes") };
    let name = kernel[tensor].users_name();
    let message = format!(
        "the {blocks} blocks along axis {axis} of the grid store different values to the same elements of `{name}`"
    );
    Diagnostic::new(Mistake::Race, store.span, message)
        .label(format!("the place does not depend on `block_id({axis})`"))
        .related(id, "the value depends on this")
        .help(format!(
            "use `block_id({axis})` in the index, or combine the blocks' values with an atomic such as `atomic_add`"
        ))
}
