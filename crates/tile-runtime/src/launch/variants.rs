//! The compiled variants of one traced kernel for one back end, at most [`MAX_VARIANTS`] and a
//! general one.

use std::sync::{Mutex, OnceLock};

use super::signature::Signature;
use crate::{Error, lock};

pub(super) const MAX_VARIANTS: usize = 32;

/// Why a variant is being made.
pub(super) enum Cause<'a> {
    First,
    /// The signature differs from all earlier ones, of which this is the latest.
    After(&'a Signature),
    /// There is no room for another special one.
    Full,
}

pub(super) struct Variants<T> {
    /// Filled from the front.
    special: [OnceLock<Box<(Signature, T)>>; MAX_VARIANTS],
    general: OnceLock<T>,
    /// Held only to add a variant, so that threads do not compile the same one.
    compiling: Mutex<()>,
}

impl<T> Variants<T> {
    pub fn new() -> Variants<T> {
        let special = [const { OnceLock::new() }; MAX_VARIANTS];
        Variants { special, general: OnceLock::new(), compiling: Mutex::new(()) }
    }

    /// A variant that covers `signature`. A failure to compile one is not remembered.
    #[inline]
    pub fn get(
        &self,
        signature: &Signature,
        compile: impl FnOnce(&Signature, Cause<'_>) -> Result<T, Error>,
    ) -> Result<&T, Error> {
        self.find(signature).map_or_else(|| self.add(signature, compile), Ok)
    }

    #[cold]
    fn add(
        &self,
        signature: &Signature,
        compile: impl FnOnce(&Signature, Cause<'_>) -> Result<T, Error>,
    ) -> Result<&T, Error> {
        let _alone = lock(&self.compiling);
        if let Some(variant) = self.find(signature) {
            return Ok(variant);
        }
        let latest = self.special.iter().map_while(OnceLock::get).last();
        let cause = latest.map_or(Cause::First, |variant| Cause::After(&variant.0));
        match self.special.iter().find(|slot| slot.get().is_none()) {
            Some(slot) => {
                let variant = Box::new((signature.clone(), compile(signature, cause)?));
                Ok(&slot.get_or_init(|| variant).1)
            }
            None => {
                let code = compile(&signature.general(), Cause::Full)?;
                Ok(self.general.get_or_init(|| code))
            }
        }
    }

    /// The variant made for `signature`; or, with no room to make it, one that covers it.
    fn find(&self, signature: &Signature) -> Option<&T> {
        let known = || self.special.iter().map_while(OnceLock::get);
        if let Some(exact) = known().find(|variant| variant.0 == *signature) {
            return Some(&exact.1);
        }
        self.special.last()?.get()?;
        let closest = (known().filter(|variant| variant.0.covers(signature)))
            .reduce(|best, other| if best.0.covers(&other.0) { other } else { best });
        closest.map(|variant| &variant.1).or(self.general.get())
    }
}
