//! The techniques that a schedule can switch off, so that a fault can be traced to one of them.

use std::fmt;

use crate::Target;

macro_rules! features {
    ($($(#[$doc:meta])* $variant:ident $name:literal $has:expr,)*) => {
        /// A way of making a kernel faster. Each is used wherever the target and the kernel allow.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Feature {
            $($(#[$doc])* $variant,)*
        }

        impl Feature {
            /// Every feature. None depends on one that comes after it.
            pub const ALL: &[Feature] = &[$(Feature::$variant),*];

            /// Its name in reports and settings.
            pub fn name(self) -> &'static str {
                match self { $(Feature::$variant => $name),* }
            }

            /// Whether `target` has what it needs.
            pub fn is_on(self, target: Target) -> bool {
                match self { $(Feature::$variant => ($has)(target)),* }
            }
        }
    };
}

fn is_hopper(target: Target) -> bool {
    target == Target::Sm90a
}

fn since_hopper(target: Target) -> bool {
    target.capability() >= (9, 0)
}

features! {
    /// A loop of products runs its masks only in the iterations that need them.
    Edges "edges" |_| true,
    /// Products by `wgmma`, which reads shared memory itself, in place of `mma.sync`.
    Wgmma "wgmma" is_hopper,
    /// Operands of products fetched by TMA, from a producer warp that runs ahead of the others.
    Tma "tma" since_hopper,
    /// The results of products stored by TMA.
    TmaStore "tma_store" since_hopper,
    /// One hardware block on each multiprocessor runs logical blocks in turn, so that the producer
    /// starts on the next while the others finish the last.
    Persistent "persistent" since_hopper,
    /// Pairs of blocks that need the same operand each fetch half of it for both.
    Multicast "multicast" is_hopper,
    /// Other work goes on while a `wgmma` runs, and loops are rotated to give it some.
    Overlap "overlap" is_hopper,
    /// Two warpgroups take turns to start their products, so that one's run under the other's softmax.
    Alternate "alternate" is_hopper,
    /// A tile too large for one block's registers is spread over a cluster, and so read only once.
    Spread "spread" since_hopper,
    /// The kernel starts by waiting for the one before it, so that a graph can launch it early.
    Dependent "dependent" since_hopper,
    /// Products by Vulkan's cooperative matrices, in place of multiply-adds.
    Cooperative "cooperative" |target| target == Target::SpirV,
}

/// A set of [`Feature`]s.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Features(u32);

impl Features {
    /// Whether `feature` is in the set.
    pub fn contains(self, feature: Feature) -> bool {
        self.0 & 1 << feature as u32 != 0
    }

    /// The set with `feature` added.
    pub fn with(self, feature: Feature) -> Features {
        Features(self.0 | 1 << feature as u32)
    }

    /// Its members, in the order of [`Feature::ALL`].
    pub fn iter(self) -> impl Iterator<Item = Feature> {
        Feature::ALL.iter().copied().filter(move |&feature| self.contains(feature))
    }
}

impl FromIterator<Feature> for Features {
    fn from_iter<I: IntoIterator<Item = Feature>>(features: I) -> Features {
        features.into_iter().fold(Features::default(), Features::with)
    }
}

impl fmt::Debug for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
