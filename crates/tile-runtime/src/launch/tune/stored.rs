//! Choices in the disk cache. `docs/tuning.md` gives the form, which every later release must read.
//!
//! The key leaves out the compiler's version, so that choices outlive it.

use serde_json::{Value, json};

use super::bucket::Bucket;
use super::{Choice, Job, is_misfit};
use crate::launch::description::{describe_schedule, number, schedule_of};
use crate::{Device, DiskCache, Error};

const FORMAT: &str = "tile-kernel-tuning";
const VERSION: u32 = 1;

/// The place of one choice.
pub(super) struct Stored {
    cache: Option<DiskCache>,
    key: Vec<Vec<u8>>,
}

impl Stored {
    pub fn new(job: &mut Job<'_>, bucket: &Bucket) -> Result<Stored, Error> {
        let (model, usual) =
            job.with_first(|launch| (model(launch.device), launch.device.disk_cache()))?;
        let Some(cache) = job.settings.cache.map_or(usual, Option::<&DiskCache>::cloned) else {
            return Ok(Stored { cache: None, key: Vec::new() });
        };
        let listed = job.settings.schedules.as_ref();
        let schedules: Option<Value> =
            listed.map(|all| all.iter().map(describe_schedule).collect());
        let schedules = Value::from(schedules).to_string();
        let mut key: Vec<Vec<u8>> =
            vec![FORMAT.into(), model.into(), bucket.0.to_vec(), schedules.into()];
        for choice in job.candidates() {
            let code = match job.with(choice, |launch, _| Ok(launch.traced.kernel.to_string())) {
                Err(error) if is_misfit(&error) => String::new(),
                code => code?,
            };
            key.extend([(job.label)(choice.candidate).into(), code.into()]);
        }
        Ok(Stored { cache: Some(cache), key })
    }

    fn parts(&self) -> Vec<&[u8]> {
        self.key.iter().map(Vec::as_slice).collect()
    }

    /// The stored choice, if this release can compile it.
    pub fn get(&self, job: &mut Job<'_>) -> Option<Choice> {
        let value: Value =
            serde_json::from_slice(&self.cache.as_ref()?.get(&self.parts())?).ok()?;
        (value["format"] == FORMAT && value["version"] == VERSION).then_some(())?;
        let candidate = number(&value["candidate"]).filter(|&at| at < job.settings.grids.len())?;
        let choice = Choice { candidate, schedule: schedule_of(&value["schedule"])? };
        job.with(choice, |launch, _| launch.compile()).ok().map(|_| choice)
    }

    pub fn put(&self, Choice { candidate, schedule }: Choice) {
        let Some(cache) = &self.cache else { return };
        let schedule = describe_schedule(&schedule);
        let value = json!({"format": FORMAT, "version": VERSION, "candidate": candidate, "schedule": schedule});
        cache.put(&self.parts(), value.to_string().as_bytes());
    }
}

/// The same for devices that run alike, whatever their numbers.
fn model(device: &Device) -> String {
    match device.target() {
        None => format!("cpu {} {}", std::env::consts::ARCH, rayon::current_num_threads()),
        Some(target) if device.is_simulated() && device.vulkan_profile().is_none() => {
            format!("sim:{target}")
        }
        Some(target) => {
            let name = device.name();
            format!("{target} {}", name.split_once(' ').map_or(name, |(_, model)| model))
        }
    }
}
