//! A `tracing` subscriber that keeps each event's fields.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use tile_runtime::Error;
use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

pub type Fields = BTreeMap<&'static str, String>;

struct Listener(Arc<Mutex<Vec<Fields>>>);

impl Subscriber for Listener {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Fields::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            fields.insert(field.name(), format!("{value:?}").trim_matches('"').into());
        });
        self.0.lock().unwrap().push(fields);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// The events that `work` gives on this thread.
pub fn events_of(work: impl FnOnce() -> Result<(), Error>) -> Vec<Fields> {
    let events = Arc::default();
    // With just one subscriber, `tracing` would let a thread that has none turn an event off for all.
    let _second = tracing::Dispatch::new(Listener(Arc::default()));
    tracing::subscriber::with_default(Listener(Arc::clone(&events)), work).unwrap();
    std::mem::take(&mut events.lock().unwrap())
}
