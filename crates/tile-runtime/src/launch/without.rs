//! `TILE_WITHOUT`: features that every schedule in this process leaves out.
//!
//! It is read once, so the variants in memory need no key for it. Those on disk have it in their
//! schedule.

use std::sync::LazyLock;

use crate::{Error, Feature, Schedule};

const VARIABLE: &str = "TILE_WITHOUT";

static VALUE: LazyLock<String> =
    LazyLock::new(|| std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into_owned());

static EXPECTED: LazyLock<String> = LazyLock::new(|| {
    let names = Vec::from_iter(Feature::ALL.iter().map(|feature| feature.name()));
    format!("some of these, with commas between: {}", names.join(", "))
});

pub(super) fn apply(schedule: Schedule) -> Result<Schedule, Error> {
    let refusal =
        || Error::Environment { variable: VARIABLE, value: VALUE.clone(), expected: &EXPECTED };
    let mut names = VALUE.split(',').map(str::trim).filter(|name| !name.is_empty());
    names.try_fold(schedule, |schedule, name| {
        let feature = Feature::ALL.iter().find(|feature| feature.name() == name);
        feature.map(|&feature| schedule.without(feature)).ok_or_else(refusal)
    })
}
