//! The launch of a kernel that prints or asserts: it is given empty logs, which are then read.

use tile_ir::Kernel;
use tile_ir::message::{Log, Message, Purpose};

use super::record::Record;
use super::{Argument, Launch};
use crate::queue::refuse_in_recording;
use crate::{Error, Tensor};

/// The room in each log, in words, besides that for its longest record.
const PRINT_WORDS: usize = 1 << 18;
const FAILURE_WORDS: usize = 1 << 10;

/// The logs that `kernel` takes after the user's arguments.
pub(super) fn logs_of(kernel: &Kernel) -> impl Iterator<Item = Log> {
    kernel.params().filter_map(|(_, param)| Log::named(&param.name))
}

fn capacity(log: Log, messages: &[Message]) -> usize {
    let longest = messages.iter().filter(|it| it.log() == log).map(Message::words).max();
    Log::HEADER
        + longest.unwrap_or(0)
        + if log == Log::Prints { PRINT_WORDS } else { FAILURE_WORDS }
}

/// The part of `log` that was used, once the kernel has ended.
fn read(log: &Tensor<u64, 1>) -> Result<Vec<u64>, Error> {
    let header = log.slice([..Log::HEADER])?.to_vec()?;
    match header[Log::CURSOR] {
        0 => Ok(header),
        asked => log.slice([..log.len().min(Log::HEADER + asked as usize)])?.to_vec(),
    }
}

impl Launch<'_> {
    /// Runs the kernel to its end, prints what it printed, and gives its failure if it had one.
    ///
    /// # Safety
    /// As [`Call::launch`](super::Call::launch).
    #[cold]
    pub(super) unsafe fn run_with_logs(&self) -> Result<(), Error> {
        refuse_in_recording("launch a kernel that prints, asserts or panics at run time")?;
        let kernel = &self.traced.kernel;
        let messages = kernel.sources().messages();
        let empty = |log| Tensor::<u64, 1>::zeros(self.device, [capacity(log, messages)]);
        let mut logs = logs_of(kernel).map(empty).collect::<Result<Vec<_>, _>>()?;
        let mut arguments = self.arguments.to_vec();
        arguments.extend(logs.iter_mut().map(Argument::tensor_mut));
        // SAFETY: the caller's promise; and the logs are the parameters that follow the user's.
        unsafe { Launch { arguments: &arguments, ..*self }.run_on_device()? };

        let words_of = |wanted| {
            let found = logs_of(kernel).zip(&logs).find(|&(log, _)| log == wanted);
            found.map(|(_, tensor)| read(tensor)).transpose()
        };
        let failure = words_of(Log::Failures)?.and_then(|words| {
            let records = Record::all(messages, &words[Log::HEADER..]);
            records.first().map(|first| first.failure(kernel, self.options.grid))
        });
        if (!self.is_trial || failure.is_some())
            && let Some(words) = words_of(Log::Prints)?
        {
            print(&kernel.name, &Record::all(messages, &words[Log::HEADER..]), words[Log::DROPPED]);
        }
        failure.map_or(Ok(()), |failure| Err(Error::Failed(failure.into())))
    }
}

fn print(kernel: &str, records: &[Record<'_>], dropped: u64) {
    for run in records.chunk_by(|a, b| a.message.purpose == b.message.purpose) {
        let text: String = run.iter().map(Record::text).collect();
        if run[0].message.purpose == Purpose::Stderr { eprint!("{text}") } else { print!("{text}") }
    }
    if dropped > 0 {
        eprintln!("`{kernel}` filled its log, and {dropped} more prints were dropped");
    }
}
