//! The compiled variants of one traced kernel for one back end, at most [`MAX_VARIANTS`] and a
//! general one.

use std::sync::{Mutex, OnceLock, PoisonError};

use super::signature::Signature;
use crate::Error;

pub(super) const MAX_VARIANTS: usize = 32;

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
        compile: impl FnOnce(&Signature) -> Result<T, Error>,
    ) -> Result<&T, Error> {
        if let Some(variant) = self.find(signature) {
            return Ok(variant);
        }
        let _alone = self.compiling.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(variant) = self.find(signature) {
            return Ok(variant);
        }
        match self.special.iter().find(|slot| slot.get().is_none()) {
            Some(slot) => {
                let variant = Box::new((signature.clone(), compile(signature)?));
                Ok(&slot.get_or_init(|| variant).1)
            }
            None => compile(&signature.general()).map(|code| self.general.get_or_init(|| code)),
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
