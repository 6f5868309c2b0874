//! From a tree and an output to a launch. Once its kernel is compiled, this takes no lock, and
//! allocates only for the shares of a reduction or for many operands.

use std::any::TypeId;
use std::iter::once;

use smallvec::SmallVec;
use tile_runtime::{Argument, Call, Constant, KernelCache, LaunchOptions};

use super::kernel::{Block, Loaded};
use super::node::{Few, Node, TilesOf};
use super::reduction::Reducer;
use super::shapes::{AxisSet, Broadcast, Extents};
use super::space::Space;
use super::tiling::Tiling;
use crate::parts::{assemble, parts};
use crate::trace::trace;
use crate::{Device, Element, Error, Tensor};

/// All that a kernel depends on, but for the type of its tree.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub tiling: Tiling,
    /// Whether the output is the states of a reduction's shares, which are its first axis.
    pub is_shared: bool,
    /// For each leaf, its argument. A tensor that is named twice is passed and loaded once.
    pub sources: Few<u32>,
    /// For each argument, the axes of the space that it has.
    pub axes: SmallVec<[AxisSet; 16]>,
}

impl Constant for &Form {
    type Key = Form;

    #[inline]
    fn key(&self) -> Form {
        let (sources, axes) = (Few::from_slice(&self.sources), SmallVec::from_slice(&self.axes));
        Form { sources, axes, ..**self }
    }
}

/// The tensors and scalars of one launch. It is large, so it is filled where it lies.
#[derive(Default)]
struct Job<'a> {
    /// The output comes first.
    arguments: Few<Argument<'a>>,
    space: Space,
    form: Form,
}

pub(super) fn elementwise<E: Node>(tree: &E, output: Argument<'_>) -> Result<(), Error> {
    let job = &mut Job::default();
    job.arguments.push(output);
    tree.leaves(&mut job.arguments);
    job.arrange(&job.shape()?.stretched_to(output.axes().0)?, 0);
    let compute = |loaded: Loaded| parts(tree.trace(&mut loaded.leaves.into_iter()));
    job.launch(TypeId::of::<E::Key>(), 1, &[], &|block| block.elementwise(&compute))
}

pub(super) fn reduce<R: Reducer<E::Element>, E: Node>(
    tree: &E,
    axis: Option<usize>,
    output: Argument<'_>,
) -> Result<(), Error> {
    let job = &mut Job::default();
    job.arguments.push(output);
    tree.leaves(&mut job.arguments);
    job.arrange_reduction(axis)?;
    let start =
        |loaded: Loaded| R::start(tree.trace(&mut loaded.leaves.into_iter()), loaded.position);
    let (tree, count) = (TypeId::of::<(R, E::Key)>(), job.space.count(job.space.reduced));
    match job.form.tiling.shares(&job.space, job.device()) {
        1 => job.reduce::<R, _>(tree, 1, count, &start),
        shares => job.reduce_in_shares::<R, _>(tree, shares, count, &start),
    }
}

type Start<'a, S> = &'a dyn Fn(Loaded) -> TilesOf<S>;

impl<'a> Job<'a> {
    fn device(&self) -> &'a Device {
        self.arguments[0].device().expect("an output is a tensor")
    }

    fn shape(&self) -> Result<Broadcast, Error> {
        Broadcast::of(&self.arguments[1..])
    }

    fn arrange_reduction(&mut self, axis: Option<usize>) -> Result<(), Error> {
        let shape = self.shape()?;
        self.arrange(&shape.extents, shape.reduced_to(axis, self.arguments[0].axes().0)?);
        Ok(())
    }

    /// Goes from an argument for each leaf to a whole job. The shapes agree, as [`Space::span`] needs.
    fn arrange(&mut self, extents: &Extents, reduced: AxisSet) {
        let (all, mut distinct) = (&mut self.arguments[..], 1);
        for leaf in 1..all.len() {
            let known = all[..distinct].iter().position(|known| known.is_same_view(&all[leaf]));
            self.form.sources.push(known.unwrap_or(distinct) as u32);
            if known.is_none() {
                (all[distinct], distinct) = (all[leaf], distinct + 1);
            }
        }
        self.arguments.truncate(distinct);
        self.space.span(extents, reduced, &self.arguments);
        self.space.arguments.iter().for_each(|axes| self.form.axes.push(axes.set));
        let tensors = self.arguments.iter().filter(|argument| argument.device().is_some());
        let widest = tensors.map(|tensor| tensor.element().size()).max().unwrap_or(1);
        self.form.tiling = Tiling::choose(&self.space, self.device(), widest);
    }

    /// Each argument, with its axes of the space.
    fn viewed(&self) -> impl Iterator<Item = Argument<'_>> {
        self.arguments.iter().zip(&self.space.arguments).map(|(argument, axes)| {
            // SAFETY: a space only reorders and merges an argument's axes, and drops those of extent 1.
            unsafe { argument.with_axes(axes.extents(), axes.strides()) }
        })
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
        let (Job { space, form, .. }, mut arguments) = (self, Few::new());
        self.viewed().chain(more.iter().copied()).for_each(|argument| arguments.push(argument));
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
        let results = self.space.count(self.space.kept());
        let mut states = Tensor::<R::State, 1>::scratch(self.device(), [shares * results])?;
        let (mut space, inputs) = (self.space.clone(), self.arguments[1..].iter().copied());
        let dense = space.arguments[0].dense_under(shares);
        space.arguments[0] = dense;
        Job {
            arguments: once(Argument::tensor_mut(&mut states)).chain(inputs).collect(),
            space,
            form: Form { is_shared: true, ..self.form.clone() },
        }
        .reduce::<R, T>(tree, shares, count, start)?;

        // SAFETY: these are the row-major axes of as many elements.
        let states =
            unsafe { Argument::tensor(&states).with_axes(dense.extents(), dense.strides()) };
        let mut second =
            Job { arguments: self.viewed().take(1).chain([states]).collect(), ..Job::default() };
        second.arrange_reduction(Some(0))?;
        let as_loaded = |loaded: Loaded| assemble(loaded.leaves.concat());
        second.reduce::<R, T>(TypeId::of::<(R, T, ())>(), 1, count, &as_loaded)
    }
}
