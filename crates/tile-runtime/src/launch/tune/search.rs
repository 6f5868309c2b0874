//! The search. A first round tries every candidate. On a GPU a second tries, for the best few,
//! the schedules that differ in one choice from the compiler's own.

use rayon::prelude::*;

use super::agreement::{Contents, tolerance_of};
use super::measure::measure;
use super::report::{self, Progress};
use super::{Choice, Job, Trial, Verdict, is_misfit};
use crate::launch::copies::Held;
use crate::launch::traced::Traced;
use crate::launch::{Launch, LaunchOptions};
use crate::{Compiled, Device, Error, Feature, Field, Schedule};

/// The candidates whose schedules are searched.
const FINALISTS: usize = 3;

/// More would leave each thread too few registers.
const MOST_WARPS: usize = 16;

/// The features that slow some kernels down.
const DOUBTFUL: [Feature; 7] = [
    Feature::Tma,
    Feature::TmaStore,
    Feature::Persistent,
    Feature::Multicast,
    Feature::Overlap,
    Feature::Alternate,
    Feature::Spread,
];

/// The best choice, and all that was tried.
pub(super) fn run(job: &mut Job<'_>) -> Result<(Choice, Vec<Trial>), Error> {
    let (kernel, device) =
        job.with_first(|launch| (launch.traced.kernel.name.clone(), launch.device.clone()))?;
    let (progress, queue) = (Progress::new(kernel), job.settings.place.queue.clone());
    let search = Search { job, device, progress, tried: Vec::new(), reference: None, misfit: None };
    match queue {
        Some(queue) => queue.scope(|| search.finish()),
        None => search.finish(),
    }
}

struct Search<'a, 'job> {
    job: &'a mut Job<'job>,
    device: Device,
    progress: Progress,
    tried: Vec<Tried>,
    /// The name and the results of the first trial that ran.
    reference: Option<(String, Vec<Contents>)>,
    /// Why the first to be dropped does not fit.
    misfit: Option<Error>,
}

struct Tried {
    choice: Choice,
    code: Option<Compiled>,
    trial: Trial,
}

/// All that another thread needs to compile a trial.
struct Order {
    traced: &'static Traced,
    arguments: Vec<Held>,
    options: LaunchOptions,
}

impl Order {
    fn compile(self) -> Result<Option<Compiled>, Error> {
        let arguments: Vec<_> = self.arguments.iter().map(Held::argument).collect();
        Launch::new(self.traced, &arguments, &self.options)?.compile()
    }
}

impl Search<'_, '_> {
    fn finish(mut self) -> Result<(Choice, Vec<Trial>), Error> {
        let listed = self.job.settings.schedules.as_deref().filter(|_| self.device.gpu().is_some());
        let schedules = listed.map_or(vec![Schedule::default()], <[_]>::to_vec);
        let with_each =
            |choice| schedules.iter().map(move |&schedule| Choice { schedule, ..choice });
        self.round(self.job.candidates().flat_map(with_each).collect())?;
        if listed.is_none() {
            let finalists = self.ranking().into_iter().take(FINALISTS);
            self.round(finalists.flat_map(neighbours).collect())?;
        }
        let Some(&best) = self.ranking().first() else {
            return Err(self.misfit.unwrap_or(Error::NoCandidates));
        };
        self.progress.chose(&best.trial);
        Ok((best.choice, self.tried.into_iter().map(|tried| tried.trial).collect()))
    }

    /// The trials that ran, best first, and earlier first among equals.
    fn ranking(&self) -> Vec<&Tried> {
        let cost = |tried: &&Tried| tried.trial.verdict.cost();
        let mut ran: Vec<_> = self.tried.iter().filter(|tried| cost(tried).is_some()).collect();
        ran.sort_by_key(cost);
        ran
    }

    fn round(&mut self, choices: Vec<Choice>) -> Result<(), Error> {
        if choices.is_empty() {
            return Ok(());
        }
        self.progress.compiling(choices.len());
        let total = self.tried.len() + choices.len();
        for (&choice, compiled) in choices.iter().zip(self.compile(&choices)) {
            let name = report::name((self.job.label)(choice.candidate), choice.schedule);
            let (code, verdict) = match compiled {
                Ok(Some(code)) if self.has_tried(choice, &code) => (None, Verdict::SameCode),
                Ok(code) => (code, self.try_out(choice, &name)?),
                Err(error) => (None, self.drop_misfit(error)?),
            };
            let trial = Trial { name, schedule: choice.schedule, verdict };
            self.progress.tried(&trial, self.tried.len() + 1, total);
            self.tried.push(Tried { choice, code, trial });
        }
        Ok(())
    }

    /// Traces on this thread, and compiles on all. So nothing compiles while a trial is timed.
    fn compile(&mut self, choices: &[Choice]) -> Vec<Result<Option<Compiled>, Error>> {
        let order = |launch: &Launch<'_>, traced| {
            let arguments = launch.arguments.iter().map(Held::of).collect();
            Ok(Order { traced, arguments, options: launch.options.clone() })
        };
        let orders: Vec<_> = choices.iter().map(|&choice| self.job.with(choice, order)).collect();
        orders.into_par_iter().map(|order| order?.compile()).collect()
    }

    /// Other candidates do not count: the same code may get another grid or other arguments.
    fn has_tried(&self, choice: Choice, code: &Compiled) -> bool {
        let alike = self.tried.iter().filter(|tried| tried.choice.candidate == choice.candidate);
        alike.filter_map(|tried| tried.code.as_ref()).any(|earlier| {
            earlier.text() == code.text() && earlier.shared_bytes() == code.shared_bytes()
        })
    }

    fn drop_misfit(&mut self, error: Error) -> Result<Verdict, Error> {
        let limit = match &error {
            Error::Compile(mistakes) if is_misfit(&error) => mistakes.items()[0].message.clone(),
            _ => return Err(error),
        };
        self.misfit.get_or_insert(error);
        Ok(Verdict::DoesNotFit(limit))
    }

    /// Measures a trial, and holds its results against the first's.
    fn try_out(&mut self, choice: Choice, name: &str) -> Result<Verdict, Error> {
        let settings = self.job.settings;
        let ((verdict, outputs), traced) = self.job.with(choice, |launch, traced| {
            // SAFETY: the promise of whoever had the visit accept the call.
            Ok((unsafe { measure(launch, settings.compare) }?, traced))
        })?;
        let Some((first, expected)) = &self.reference else {
            self.reference = Some((name.into(), outputs));
            return Ok(verdict);
        };
        let tolerance = settings.tolerance.unwrap_or_else(|| tolerance_of(&traced.kernel));
        for found in &outputs {
            let same = expected.iter().find(|output| output.position == found.position);
            if let Some(difference) = same.and_then(|output| output.difference(found, tolerance)) {
                let name_of_field = field_name(traced, found.position, difference.field);
                return Err(Error::Disagreement {
                    kernel: traced.kernel.name.clone(),
                    element: format!("{name_of_field}{:?}", difference.index),
                    trials: Box::new([first.clone(), name.into()]),
                    values: difference.values.map(|value| value.to_string()).into(),
                });
            }
        }
        Ok(verdict)
    }
}

/// An argument's name, with the path to one field of its elements.
fn field_name(traced: &Traced, argument: usize, field: Field) -> &str {
    let mut params = traced.kernel.params().zip(&traced.bindings);
    let param = params.find(|(_, binding)| binding.argument == argument && binding.field == field);
    param.map_or("", |((_, param), _)| &param.name)
}

/// Half and twice the warps, a stage fewer and one more, and each doubtful feature switched off.
fn neighbours(tried: &Tried) -> Vec<Choice> {
    let Some(code) = &tried.code else { return Vec::new() };
    let (open, made) = (Schedule::default(), code.schedule());
    let warps = made.warps.into_iter().flat_map(|warps| [warps / 2, warps * 2]);
    let stages = made.stages.filter(|&stages| stages > 1);
    let stages = stages.into_iter().flat_map(|stages| [stages - 1, stages + 1]);
    let used = DOUBTFUL.into_iter().filter(|&feature| code.features().contains(feature));
    (warps.filter(|warps| (1..=MOST_WARPS).contains(warps)).map(|warps| open.with_warps(warps)))
        .chain(
            stages.filter(|stages| (2..=8).contains(stages)).map(|count| open.with_stages(count)),
        )
        .chain(used.map(|feature| open.without(feature)))
        .map(|schedule| Choice { schedule, ..tried.choice })
        .collect()
}
