//! A kernel that checks itself as it runs: for races between blocks, divisions by zero, impossible
//! reshapes, and indices outside their tensors.
//!
//! [`Checked::new`] rewrites a traced kernel into ordinary IR that any device can run. Each launch
//! of it is *one block*, whose ids are arguments, and the host runs them in turn. So the kernel's
//! notes need no atomics, and the same mistake is found each time.
//!
//! The notes are in one more tensor, the *ledger*, of `u64`. It starts as zeros, and holds:
//!
//! | Words | What |
//! |---|---|
//! | A header | The first [`Finding`], the last block to acquire, and the length of the trail |
//! | If any atomic is ordered | The trail of releases and acquires, and each block's tallies |
//! | [`Shadow::words`] for each element of each shadowed tensor | Who has touched it |

mod history;
mod instrument;
mod ordering;
mod report;
mod reshapes;
mod shadow;

pub use history::History;
pub use report::Finding;
pub use reshapes::{has_reshapes, impossible_reshape};

use crate::races::{self, GridAxes};
use crate::{Kernel, OpKind, ParamId, Span, Value};

/// What an op takes for granted, if the user has not said that the other case is meant.
#[derive(Clone, Debug)]
pub enum Expectation {
    /// This integer division's second operand is not zero.
    Divisor,
    /// This indexed access stays inside its view.
    Inside {
        /// Along each axis of the view, the index and the extent.
        axes: Vec<[Value; 2]>,
        /// The user's own mask.
        chosen: Option<Value>,
    },
    /// This `not` has a true operand, which says that a view can be reshaped as asked.
    Reshape {
        /// The elements of the view, and of the new shape, which saturate.
        lengths: [Value; 2],
    },
}

/// How an op touches a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Touch {
    Load,
    Store,
    Atomic,
}

impl Touch {
    fn of(kind: OpKind) -> Option<(ParamId, Touch)> {
        match kind {
            OpKind::Load(tensor, _) | OpKind::Gather(tensor) => Some((tensor, Touch::Load)),
            OpKind::Store(tensor) | OpKind::Scatter(tensor) => Some((tensor, Touch::Store)),
            OpKind::Atomic(tensor, ..) => Some((tensor, Touch::Atomic)),
            _ => None,
        }
    }
}

/// A place in the source, and what is checked there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Site {
    span: Span,
    check: Check,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Check {
    Divisor,
    Reshape,
    Index { tensor: ParamId, touch: Touch, axis: usize },
    Race { tensor: ParamId, touch: Touch },
    Acquire { tensor: ParamId },
    Release { tensor: ParamId },
}

/// The part of the ledger that follows one tensor.
#[derive(Clone, Debug)]
pub struct Shadow {
    /// The tensor.
    pub tensor: ParamId,
    /// The ways in which the kernel touches it, each of which has a word.
    touches: Vec<Touch>,
}

impl Shadow {
    /// How many words it has for each offset from the tensor's address.
    pub fn words(&self) -> usize {
        self.touches.len()
    }
}

/// A kernel with its checks.
#[derive(Debug)]
pub struct Checked {
    /// A traced kernel, for a grid of one block. After the original's parameters it takes the
    /// ledger, and then as `u64`: the block's three ids, the grid's three extents, the block's turn
    /// from 0, and for each shadow the place in the ledger of offset 0.
    pub kernel: Kernel,
    /// One for each tensor in which blocks might race.
    pub shadows: Vec<Shadow>,
    /// Whether the ledger has a trail and tallies.
    counts_releases: bool,
    sites: Vec<Site>,
}

impl Checked {
    const HEADER: usize = ordering::TRAIL_LENGTH + 1;

    /// The most blocks that the ledger can tell apart.
    pub const MAX_BLOCKS: u64 = shadow::Stamp::MAX_TURNS;

    /// Adds the checks that a traced kernel needs in a grid with these `long` axes, unless it needs none.
    pub fn new(kernel: &Kernel, long: GridAxes) -> Option<Checked> {
        let mut tensors = races::unproved(kernel, long);
        tensors.retain(|&tensor| crate::message::Log::named(&kernel[tensor].name).is_none());
        let mut shadows: Vec<_> =
            tensors.into_iter().map(|tensor| Shadow { tensor, touches: Vec::new() }).collect();
        kernel.walk(Kernel::BODY, &mut |op| {
            if let Some((tensor, touch)) = Touch::of(op.kind)
                && let Some(shadow) = shadows.iter_mut().find(|it| it.tensor == tensor)
                && !shadow.touches.contains(&touch)
            {
                shadow.touches.push(touch);
            }
        });
        let counts_releases = !shadows.is_empty() && races::is_ordered(kernel);
        let (kernel, sites) = instrument::instrument(kernel, &shadows, counts_releases);
        (!sites.is_empty()).then_some(Checked { kernel, shadows, counts_releases, sites })
    }

    /// How many words of the ledger come before the shadows.
    pub fn leading_words(&self, blocks: u64) -> usize {
        if self.counts_releases {
            ordering::FIRST_TALLY + ordering::Tally::WORDS * blocks as usize
        } else {
            Checked::HEADER
        }
    }

    fn site(&self, finding: Finding) -> Site {
        self.sites[finding.site as usize - 1]
    }
}
