//! Chooses what to spill when pages run out. The largest chain of any set gives its pages up, so
//! that a step's results can push out the chains that wait for it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use crate::{Result, lock};

/// A set of chains.
pub(crate) trait Spillable: Send + Sync {
    /// The pages of each chain. Any change to a chain brings its count up to date.
    fn page_counts(&self) -> &[AtomicU32];

    fn spill(&self, index: usize) -> Result<()>;

    /// The pages and the index of the largest chain, if any has pages.
    fn largest(&self) -> Option<(u32, usize)> {
        let counts = self.page_counts().iter().map(|pages| pages.load(Relaxed));
        counts.zip(0..).max().filter(|&(pages, _)| pages > 0)
    }

    /// Keeps other workers from choosing this chain, until it is next changed.
    fn claim(&self, index: usize) {
        self.page_counts()[index].store(0, Relaxed);
    }

    fn pages(&self) -> usize {
        self.page_counts().iter().map(|pages| pages.load(Relaxed) as usize).sum()
    }
}

/// All sets of a job.
#[derive(Default)]
pub(crate) struct Victims(Mutex<Vec<Weak<dyn Spillable>>>);

pub(crate) struct Victim {
    set: Arc<dyn Spillable>,
    index: usize,
}

impl Victims {
    pub fn add(&self, set: Weak<dyn Spillable>) {
        let mut all = lock(&self.0);
        all.retain(|other| other.strong_count() > 0);
        all.push(set);
    }

    fn all(&self) -> Vec<Arc<dyn Spillable>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }

    /// Claims the chain with the most pages.
    pub fn claim_largest(&self) -> Option<Victim> {
        let largest = self.all().into_iter().filter_map(|set| Some((set.largest()?, set)));
        let ((_, index), set) = largest.max_by_key(|&((pages, _), _)| pages)?;
        set.claim(index);
        Some(Victim { set, index })
    }

    /// The pages that spilling could free.
    pub fn pages(&self) -> usize {
        self.all().iter().map(|set| set.pages()).sum()
    }
}

impl Victim {
    pub fn spill(self) -> Result<()> {
        self.set.spill(self.index)
    }

    /// Its index, if it is a chain of `set`.
    pub fn index_in(&self, set: &impl Spillable) -> Option<usize> {
        std::ptr::addr_eq(&*self.set, set).then_some(self.index)
    }
}
