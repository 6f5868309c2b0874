//! `TILE_CHECK=1`: before a launch, a [`Checked`] form of its kernel is rehearsed on the CPU.
//!
//! The rehearsal writes only copies. So it serves every device, a launch that fails it has changed
//! nothing, and one that passes runs the very code that it would have run unchecked.

use std::sync::{Arc, LazyLock, OnceLock};

use tile_cpu::Program;
use tile_ir::check::{Checked, History, Shadow};
use tile_ir::message::Log;
use tile_ir::races::GridAxes;
use tile_ir::{Diagnostic, Diagnostics, Mistake, ParamId, Span, passes};

use super::copies::{Recorded, TensorCopy};
use super::cpu::Params;
use super::logs::logs_of;
use super::options::{block_at, count_blocks};
use super::traced::Binding;
use super::{Argument, Launch};
use crate::queue::{Check, is_recording, record_check};
use crate::{Device, Error, Field, Tensor};

const VARIABLE: &str = "TILE_CHECK";

/// Whether launches are checked unless they say otherwise. The variable is read once.
#[inline]
pub(super) fn is_on() -> Result<bool, Error> {
    static SETTING: LazyLock<Result<bool, String>> = LazyLock::new(|| {
        match &*std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy() {
            "" | "0" => Ok(false),
            "1" => Ok(true),
            other => Err(other.into()),
        }
    });
    SETTING.clone().map_err(|value| Error::Environment {
        variable: VARIABLE,
        value,
        expected: "0 or 1",
    })
}

/// The checked forms of one traced kernel: one for each set of long axes that a grid can have.
#[derive(Default)]
pub(super) struct Rehearsals(
    [OnceLock<Result<Option<Arc<Rehearsal>>, Diagnostics>>; GridAxes::COUNT],
);

struct Rehearsal {
    checked: Checked,
    program: Program,
    /// The traced kernel's, and then those of the parameters that the checks add.
    bindings: Vec<Binding>,
}

impl Launch<'_> {
    /// Rehearses it now, or in a recording before each replay of it.
    ///
    /// # Safety
    /// As [`Call::launch`](super::Call::launch).
    #[cold]
    pub(super) unsafe fn check(&self) -> Result<(), Error> {
        // The kernel's own mistakes come first, and in their usual form.
        self.compile()?;
        let (Some(rehearsal), grid) = (self.rehearsal()?, self.options.grid) else { return Ok(()) };
        if self.blocks > Checked::MAX_BLOCKS {
            let message = format!("a checked launch has at most {} blocks", Checked::MAX_BLOCKS);
            let mistake = Diagnostic::new(Mistake::Limit, Span::UNKNOWN, message);
            let mistake = mistake.help("check a smaller problem");
            return Err(Error::Check(self.traced.kernel.report([mistake])));
        }
        if !is_recording() {
            // SAFETY: the caller's promise.
            return unsafe { rehearsal.run(self.arguments, grid) };
        }
        let recorded: Vec<_> = self.arguments.iter().map(Recorded::of).collect();
        let check: Check = Box::new(move |buffers| {
            let arguments: Vec<_> = recorded.iter().map(|it| it.argument(buffers)).collect();
            // SAFETY: the caller's promise. A graph runs its checks only with the use of their buffers.
            unsafe { rehearsal.run(&arguments, grid) }
        });
        record_check(self.device, self.arguments.iter().filter_map(Argument::touch), check)
    }

    fn rehearsal(&self) -> Result<Option<Arc<Rehearsal>>, Error> {
        let (kernel, long) = (&self.traced.kernel, GridAxes::long_in(self.options.grid));
        let compile = |checked: Checked| {
            let program = Program::new(&passes::lower(&checked.kernel)?)?;
            let mut bindings = self.traced.bindings.clone();
            let hidden = (self.arguments.len() + logs_of(kernel).count()..).map(Binding::of_words);
            bindings.extend(hidden.take(checked.kernel.params().len() - bindings.len()));
            Ok(Arc::new(Rehearsal { checked, program, bindings }))
        };
        let made = self.traced.rehearsals.0[long.index()]
            .get_or_init(|| Checked::new(kernel, long).map(compile).transpose());
        made.clone().map_err(Error::Check)
    }
}

impl Rehearsal {
    /// # Safety
    /// As [`Call::launch`](super::Call::launch), for a launch of the kernel that this checks.
    unsafe fn run(&self, arguments: &[Argument<'_>], grid: [u64; 3]) -> Result<(), Error> {
        let cpu = Device::cpu();
        let copies = TensorCopy::of_each(&cpu, arguments, |argument| {
            argument.is_output() || argument.device() != Some(&cpu)
        })?;
        copies.iter().try_for_each(TensorCopy::fill)?;
        let mut arguments = arguments.to_vec();
        copies.iter().for_each(|copy| arguments[copy.position] = copy.held.argument());
        // SAFETY: the caller's promise. Every tensor with elements is now on the CPU, laid out as before.
        unsafe { self.run_blocks(&arguments, grid) }
    }

    /// # Safety
    /// As [`Rehearsal::run`], and the tensors' elements are on the CPU.
    unsafe fn run_blocks(&self, given: &[Argument<'_>], grid: [u64; 3]) -> Result<(), Error> {
        let (Rehearsal { checked, program, bindings }, cpu) = (self, Device::cpu());
        let (blocks, mut history) = (count_blocks(grid)?, History::new(checked));
        let (bases, words) = self.lay_out_ledger(given, blocks);
        let mut ledger = Tensor::<u64, 1>::zeros(&cpu, [words])?;
        // No record fits these logs. The real launch prints, and reports what fails.
        let logs =
            logs_of(&checked.kernel).map(|_| Tensor::<u64, 1>::zeros(&cpu, [Log::HEADER + 1]));
        let mut logs = logs.collect::<Result<Vec<_>, _>>()?;

        for turn in 0..blocks {
            let numbers = [&block_at(turn, grid)[..], &grid, &[turn], &bases].concat();
            let mut arguments = given.to_vec();
            arguments.extend(logs.iter_mut().chain([&mut ledger]).map(Argument::tensor_mut));
            arguments.extend(numbers.iter().map(Argument::scalar));
            let mut params = Params::default();
            // SAFETY: these are the parameters that `Checked` lists. Its program assumes nothing of
            // them, and the ledger has each word that a stamp can be at.
            unsafe {
                params.fill(bindings, &arguments);
                params.run(program, [1; 3])?;
            }
            // SAFETY: the ledger is this long and on the CPU, and the block has ended.
            let ledger = unsafe { std::slice::from_raw_parts(ledger.address() as _, words) };
            if let Some(finding) = history.finding(turn, ledger) {
                let element = |tensor, offset| self.element_at(given, tensor, offset);
                let mistake = checked.explain(finding, turn, |turn| block_at(turn, grid), element);
                return Err(Error::Check(checked.kernel.report([mistake])));
            }
        }
        Ok(())
    }

    /// The place of each shadow's offset 0, and the ledger's length, which saturates.
    fn lay_out_ledger(&self, arguments: &[Argument<'_>], blocks: u64) -> (Vec<u64>, usize) {
        let mut end = self.checked.leading_words(blocks);
        let place = |shadow: &Shadow| {
            let Binding { argument, field: Field { dtype, .. }, .. } =
                self.bindings[shadow.tensor.index()];
            let argument = &arguments[argument];
            let span = argument.span().unwrap_or(argument.address..argument.address);
            let words = |bytes: u64| (bytes as usize / dtype.size()).saturating_mul(shadow.words());
            let base = end.saturating_add(words(argument.address - span.start));
            end = end.saturating_add(words(span.end - span.start));
            base as u64
        };
        (self.checked.shadows.iter().map(place).collect(), end)
    }

    /// The indices of the element at `offset` fields from a tensor's address.
    fn element_at(&self, arguments: &[Argument<'_>], tensor: ParamId, offset: i64) -> Vec<usize> {
        let binding = &self.bindings[tensor.index()];
        let Argument { extents, strides, .. } = arguments[binding.argument];
        let mut axes: Vec<_> = (0..extents.len()).filter(|&axis| extents[axis] > 1).collect();
        axes.sort_by_key(|&axis| std::cmp::Reverse(strides[axis].abs()));
        // From the lowest address, each axis is a digit, which a negative stride counts down.
        let lowest: isize =
            axes.iter().map(|&at| strides[at].min(0) * (extents[at] - 1) as isize).sum();
        let mut rest = (offset as isize / binding.spacing as isize - lowest) as usize;
        let mut indices = vec![0; extents.len()];
        for axis in axes {
            let digit = rest / strides[axis].unsigned_abs();
            rest %= strides[axis].unsigned_abs();
            indices[axis] = if strides[axis] < 0 { extents[axis] - 1 - digit } else { digit };
        }
        indices
    }
}
