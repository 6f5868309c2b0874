//! From a tree and an output to a launch. Once its kernel is compiled, this takes no lock, and
//! allocates only for the shares of a reduction or for more than eight operands.

use std::any::TypeId;
use std::iter::once;

use tile_runtime::{Argument, Call, Constant, KernelCache, LaunchOptions};

use super::kernel::{Block, Loaded};
use super::node::{Few, Node, TilesOf};
use super::reduction::Reducer;
use super::shapes::{AxisSet, Broadcast, Extents};
use super::space::{Axes, Space};
use super::tiling::Tiling;
use crate::parts::{assemble, parts};
use crate::trace::trace;
use crate::{Device, Element, Error, Tensor};

/// All that a kernel depends on, but for the type of its tree.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub tiling: Tiling,
    /// Whether the output is the states of a reduction's shares, which are its first axis.
    pub is_shared: bool,
    /// For each leaf, its argument. A tensor that is named twice is passed and loaded once.
    pub sources: Few<usize>,
    /// For each argument, the axes of the space that it has.
    pub axes: Few<AxisSet>,
}

impl Constant for &Form {
    type Key = Form;

    #[inline]
    fn key(&self) -> Form {
        let (sources, axes) = (Few::from_slice(&self.sources), Few::from_slice(&self.axes));
        Form { sources, axes, ..**self }
    }
}

/// The tensors and scalars of one launch.
struct Job<'a> {
    /// The output comes first.
    arguments: Few<Argument<'a>>,
    space: Space,
    axes: Few<Axes>,
    form: Form,
}

pub(super) fn elementwise<E: Node>(tree: &E, output: Argument<'_>) -> Result<(), Error> {
    let mut leaves = Few::new();
    tree.leaves(&mut leaves);
    let extents = Broadcast::of(&leaves)?.stretched_to(output.axes().0)?;
    let compute = |loaded: Loaded| parts(tree.trace(&mut loaded.leaves.into_iter()));
    let job = Job::new(output, &leaves, extents, 0);
    job.launch(TypeId::of::<E::Key>(), 1, &[], &|block| block.elementwise(&compute))
}

pub(super) fn reduce<R: Reducer<E::Element>, E: Node>(
    tree: &E,
    axis: Option<usize>,
    output: Argument<'_>,
) -> Result<(), Error> {
    let mut leaves = Few::new();
    tree.leaves(&mut leaves);
    let shape = Broadcast::of(&leaves)?;
    let job = Job::new(output, &leaves, shape.extents, shape.reduced_to(axis, output.axes().0)?);
    let start =
        |loaded: Loaded| R::start(tree.trace(&mut loaded.leaves.into_iter()), loaded.position);
    let (tree, count) = (TypeId::of::<(R, E::Key)>(), job.space.count(job.space.reduced));
    match job.form.tiling.shares(&job.space) {
        1 => job.reduce::<R, _>(tree, 1, count, &start),
        shares => job.reduce_in_shares::<R, _>(tree, shares, count, &start),
    }
}

type Start<'a, S> = &'a dyn Fn(Loaded) -> TilesOf<S>;

impl<'a> Job<'a> {
    /// The shapes agree, as [`Space::new`] needs.
    fn new(
        output: Argument<'a>,
        leaves: &[Argument<'a>],
        extents: Extents,
        reduced: AxisSet,
    ) -> Job<'a> {
        let (mut arguments, mut sources) = (Few::from_slice(&[output]), Few::new());
        for leaf in leaves {
            let known = arguments.iter().position(|known| known.is_same_view(leaf));
            sources.push(known.unwrap_or(arguments.len()));
            arguments.extend(known.is_none().then_some(*leaf));
        }
        let space = Space::new(extents, reduced, &arguments);
        let axes: Few<Axes> = space.strides.iter().map(|own| space.axes_of(own)).collect();
        let tensors = arguments.iter().filter(|argument| argument.device().is_some());
        let widest = tensors.map(|tensor| tensor.element().size()).max().unwrap_or(1);
        let tiling = Tiling::choose(&space, device_of(&output), widest);
        let form = Form {
            tiling,
            is_shared: false,
            sources,
            axes: axes.iter().map(|own| own.set).collect(),
        };
        Job { arguments, space, axes, form }
    }

    /// `kernel` is the same for all launches of one `tree` and form. `more` follow the job's arguments.
    fn launch(
        &self,
        tree: TypeId,
        shares: usize,
        more: &[Argument<'_>],
        kernel: &dyn Fn(&Block<'_>),
    ) -> Result<(), Error> {
        static CACHE: KernelCache = KernelCache::new();
        let Job { space, form, .. } = self;
        let mut arguments = Few::new();
        for (argument, axes) in self.arguments.iter().zip(&self.axes) {
            // SAFETY: a space only reorders and merges an argument's axes, and drops those of extent 1.
            arguments.push(unsafe { argument.with_axes(axes.extents(), axes.strides()) });
        }
        arguments.extend_from_slice(more);
        let trace = || trace("expression", || kernel(&Block::new(form, &arguments)));
        let call =
            Call { cache: &CACHE, instance: tree, constants: form, arguments: &arguments, trace };
        let grid = [shares * form.tiling.count(space, space.kept())];
        // SAFETY: a block reaches memory only through the layouts of its parameters. The tree fixes the
        // arguments' elements, and the form their ranks.
        unsafe { call.launch(&LaunchOptions::new(grid)) }
    }

    /// `count` elements go into each result.
    fn reduce<R: Reducer<T>, T: Element>(
        &self,
        tree: TypeId,
        shares: usize,
        count: usize,
        start: Start<'_, R::State>,
    ) -> Result<(), Error> {
        let steps = self.form.tiling.count(&self.space, self.space.reduced).div_ceil(shares);
        let more = [Argument::scalar(&count), Argument::scalar(&steps)];
        self.launch(tree, shares, &more, &|block| block.reduce::<R, T>(start))
    }

    /// One launch leaves a state for each share of each result, and another reduces those.
    fn reduce_in_shares<R: Reducer<T>, T: Element>(
        &self,
        tree: TypeId,
        shares: usize,
        count: usize,
        start: Start<'_, R::State>,
    ) -> Result<(), Error> {
        let own = &self.axes[0];
        // SAFETY: as in `launch`.
        let output = unsafe { self.arguments[0].with_axes(own.extents(), own.strides()) };
        let results = self.space.count(self.space.kept());
        let mut states = Tensor::<R::State, 1>::zeros(device_of(&output), [shares * results])?;
        let dense = own.dense_under(shares);

        let inputs = self.arguments[1..].iter().copied();
        Job {
            arguments: once(Argument::tensor_mut(&mut states)).chain(inputs).collect(),
            space: self.space.clone(),
            axes: once(dense).chain(self.axes[1..].iter().copied()).collect(),
            form: Form { is_shared: true, ..self.form.clone() },
        }
        .reduce::<R, T>(tree, shares, count, start)?;

        // SAFETY: these are the row-major axes of as many elements.
        let states =
            [unsafe { Argument::tensor(&states).with_axes(dense.extents(), dense.strides()) }];
        let shape = Broadcast::of(&states)?;
        let second =
            Job::new(output, &states, shape.extents, shape.reduced_to(Some(0), own.extents())?);
        let as_loaded = |loaded: Loaded| assemble(loaded.leaves.concat());
        second.reduce::<R, T>(TypeId::of::<(R, T, ())>(), 1, count, &as_loaded)
    }
}

fn device_of<'a>(output: &Argument<'a>) -> &'a Device {
    output.device().expect("an output is a tensor")
}
