//! The queues that share a name, and so share their series.

use std::sync::Arc;

use crate::queue::{Monitor, Source};
use crate::state::Reading;

/// Prometheus takes a counter that falls for a restart. So when one of these queues is dropped, its
/// totals stay for as long as the name is exported.
#[derive(Default)]
pub(super) struct Series {
    /// Each queue, and its latest totals.
    queues: Vec<(Monitor, Reading)>,
    /// The totals of the queues that are gone.
    dropped: Reading,
}

impl Series {
    pub fn watch(&mut self, monitor: Monitor) {
        self.retire_dropped_queues();
        if !self.queues.iter().any(|(other, _)| other.is_of_same_queue(&monitor)) {
            self.queues.push((monitor, Reading::default()));
        }
    }

    pub fn is_exported(&self) -> bool {
        self.queues.iter().any(|(monitor, _)| monitor.is_alive())
    }

    /// Returns readings to be added up. It leaves the queues that it read in `in_use`, since dropping
    /// one of them may be what drops its keys.
    pub fn read(&mut self, in_use: &mut Vec<Arc<dyn Source>>) -> Vec<Reading> {
        self.retire_dropped_queues();
        let mut readings = vec![self.dropped.clone()];
        for (monitor, totals) in &mut self.queues {
            // A queue that is being dropped has neither a reading nor a final one, for a moment.
            let source = monitor.source();
            let reading = source.as_ref().map_or_else(|| totals.clone(), |source| source.read());
            *totals = Reading::default();
            totals.add_totals(&reading);
            readings.push(reading);
            in_use.extend(source);
        }
        readings
    }

    fn retire_dropped_queues(&mut self) {
        self.queues.retain(|(monitor, _)| {
            monitor.final_reading().inspect(|last| self.dropped.add_totals(last)).is_none()
        });
    }
}
