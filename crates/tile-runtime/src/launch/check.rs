//! `TILE_CHECK=1`: before a launch, a [`Checked`] form of its kernel is rehearsed on the CPU.
//!
//! The rehearsal writes only copies. So it serves every device, a launch that fails it has changed
//! nothing, and one that passes runs the very code that it would have run unchecked.

use std::sync::{LazyLock, OnceLock};

use tile_cpu::Program;
use tile_ir::check::{Checked, Finding, Shadow};
use tile_ir::message::Log;
use tile_ir::races::GridAxes;
use tile_ir::{Diagnostic, Diagnostics, Kernel, Mistake, ParamId, Span, passes};

use super::copies::TensorCopy;
use super::cpu::Params;
use super::logs::logs_of;
use super::options::block_at;
use super::traced::Binding;
use super::{Argument, Launch};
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
    [OnceLock<Result<Option<Box<Rehearsal>>, Diagnostics>>; GridAxes::COUNT],
);

struct Rehearsal {
    checked: Checked,
    program: Program,
}

impl Rehearsals {
    fn get(&self, kernel: &Kernel, grid: [u64; 3]) -> Result<Option<&Rehearsal>, Error> {
        let long = GridAxes::long_in(grid);
        let compile = |checked: Checked| {
            let program = Program::new(&passes::lower(&checked.kernel)?)?;
            Ok(Box::new(Rehearsal { checked, program }))
        };
        let made = self.0[long.index()]
            .get_or_init(|| Checked::new(kernel, long).map(compile).transpose());
        made.as_ref().map(Option::as_deref).map_err(|mistakes| Error::Check(mistakes.clone()))
    }
}

impl Launch<'_> {
    /// # Safety
    /// As [`Call::launch`](super::Call::launch).
    #[cold]
    pub(super) unsafe fn check(&self) -> Result<(), Error> {
        let (kernel, grid) = (&self.traced.kernel, self.options.grid);
        // The kernel's own mistakes come first, and in their usual form.
        self.compile()?;
        let Some(rehearsal) = self.traced.rehearsals.get(kernel, grid)? else { return Ok(()) };
        if self.blocks > Checked::MAX_BLOCKS {
            let message = format!("a checked launch has at most {} blocks", Checked::MAX_BLOCKS);
            let mistake = Diagnostic::new(Mistake::Limit, Span::UNKNOWN, message);
            return Err(Error::Check(kernel.report([mistake.help("check a smaller problem")])));
        }
        let is_elsewhere = self.device.gpu().is_some();
        let copies = TensorCopy::of_each(&Device::cpu(), self.arguments, |argument| {
            is_elsewhere || argument.is_output()
        })?;
        copies.iter().try_for_each(TensorCopy::fill)?;
        let mut arguments = self.arguments.to_vec();
        copies.iter().for_each(|copy| arguments[copy.position] = copy.held.argument());
        // SAFETY: the caller's promise. Every tensor with elements is now on the CPU, laid out as before.
        unsafe { Launch { arguments: &arguments, ..*self }.rehearse(rehearsal) }
    }

    /// # Safety
    /// As [`Call::launch`](super::Call::launch), and the tensors' elements are on the CPU.
    unsafe fn rehearse(&self, Rehearsal { checked, program }: &Rehearsal) -> Result<(), Error> {
        let (cpu, grid) = (Device::cpu(), self.options.grid);
        let (bases, words) = self.lay_out_ledger(checked);
        let mut ledger = Tensor::<u64, 1>::zeros(&cpu, [words])?;
        // No record fits these logs. The real launch prints, and reports what fails.
        let logs =
            logs_of(&self.traced.kernel).map(|_| Tensor::<u64, 1>::zeros(&cpu, [Log::HEADER + 1]));
        let mut logs = logs.collect::<Result<Vec<_>, _>>()?;
        let mut bindings = self.traced.bindings.clone();
        let hidden = (self.arguments.len() + logs.len()..).map(Binding::of_words);
        bindings.extend(hidden.take(checked.kernel.params().len() - bindings.len()));

        for turn in 0..self.blocks {
            let numbers = [&block_at(turn, grid)[..], &grid, &[turn], &bases].concat();
            let mut arguments = self.arguments.to_vec();
            arguments.extend(logs.iter_mut().chain([&mut ledger]).map(Argument::tensor_mut));
            arguments.extend(numbers.iter().map(Argument::scalar));
            let mut params = Params::default();
            // SAFETY: these are the parameters that `Checked` lists. Its program assumes nothing of
            // them, and the ledger has each word that a stamp can be at.
            unsafe {
                params.fill(&bindings, &arguments);
                params.run(program, [1; 3])?;
            }
            if let Some(finding) = Finding::read(&ledger.slice([..Checked::HEADER])?.to_vec()?) {
                let element = |tensor, offset| self.element_at(tensor, offset);
                let mistake = checked.explain(finding, turn, |turn| block_at(turn, grid), element);
                return Err(Error::Check(checked.kernel.report([mistake])));
            }
        }
        Ok(())
    }

    /// The place of each shadow's offset 0, and the ledger's length, which saturates.
    fn lay_out_ledger(&self, checked: &Checked) -> (Vec<u64>, usize) {
        let mut end =
            Checked::HEADER + if checked.counts_releases { self.blocks as usize } else { 0 };
        let place = |shadow: &Shadow| {
            let Binding { argument, field: Field { dtype, .. }, .. } =
                self.traced.bindings[shadow.tensor.index()];
            let argument = &self.arguments[argument];
            let span = argument.span().unwrap_or(argument.address..argument.address);
            let words = |bytes: u64| (bytes as usize / dtype.size()).saturating_mul(shadow.words());
            let base = end.saturating_add(words(argument.address - span.start));
            end = end.saturating_add(words(span.end - span.start));
            base as u64
        };
        (checked.shadows.iter().map(place).collect(), end)
    }

    /// The indices of the element at `offset` fields from a tensor's address.
    fn element_at(&self, tensor: ParamId, offset: i64) -> Vec<usize> {
        let binding = &self.traced.bindings[tensor.index()];
        let Argument { extents, strides, .. } = self.arguments[binding.argument];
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
