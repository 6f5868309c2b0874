//! Traces a failure to features of the schedule, by running it again with some switched off.
//!
//! All are switched off first, and then each is put back unless that brings the failure back. So
//! most runs pass, and a hang costs few timeouts. A feature is put back before those that depend
//! on it, so the blame falls on `multicast` and not on the `tma` that it needs.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// The variable that switches features off.
pub const WITHOUT: &str = "TILE_WITHOUT";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// It failed when any one of these was put back.
    PassesWithout(Vec<String>),
    FailsWithoutAll,
    /// It passed with every feature put back.
    Intermittent,
}

/// `passes` runs the job without the features that it is given. If it has no answer, nor has this.
pub fn bisect(
    features: &[&str],
    mut passes: impl FnMut(&[&str]) -> Result<Option<bool>>,
) -> Result<Option<Finding>> {
    let mut off = features.to_vec();
    match passes(&off)? {
        None => return Ok(None),
        Some(false) => return Ok(Some(Finding::FailsWithoutAll)),
        Some(true) => {}
    }
    for feature in features {
        let fewer = Vec::from_iter(off.iter().copied().filter(|other| other != feature));
        let Some(passed) = passes(&fewer)? else { return Ok(None) };
        if passed {
            off = fewer;
        }
    }
    Ok(Some(match off[..] {
        [] => Finding::Intermittent,
        _ => Finding::PassesWithout(off.into_iter().map(String::from).collect()),
    }))
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Finding::PassesWithout(off) => write!(f, "passes with {WITHOUT}={}", off.join(",")),
            Finding::FailsWithoutAll => f.write_str("fails with every feature off"),
            Finding::Intermittent => f.write_str("passed when run again"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FEATURES: &[&str] = &["wgmma", "tma", "multicast", "overlap"];

    /// What is found of a job that fails if `fails` says so of the features that are on.
    fn found(fails: impl Fn(&dyn Fn(&str) -> bool) -> bool) -> String {
        let passes = |off: &[&str]| Ok(Some(!fails(&|feature| !off.contains(&feature))));
        bisect(FEATURES, passes).unwrap().unwrap().to_string()
    }

    #[test]
    fn the_fewest_features_are_blamed() {
        assert_eq!(found(|on| on("tma")), "passes with TILE_WITHOUT=tma");
        assert_eq!(found(|on| on("tma") && on("multicast")), "passes with TILE_WITHOUT=multicast");
        assert_eq!(found(|on| on("tma") || on("overlap")), "passes with TILE_WITHOUT=tma,overlap");
    }

    #[test]
    fn other_failures_blame_none() {
        assert_eq!(found(|_| true), "fails with every feature off");
        assert_eq!(found(|_| false), "passed when run again");
    }

    #[test]
    fn a_search_that_is_cut_short_finds_nothing() {
        assert_eq!(bisect(FEATURES, |off| Ok((off.len() > 2).then_some(true))).unwrap(), None);
    }
}
