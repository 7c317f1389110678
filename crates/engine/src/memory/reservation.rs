//! Claims on the budget. Ownership keeps the books: a large buffer is made from a reservation, and
//! its bytes return when it is dropped.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::{Error, Result, lock};

/// Bytes of a job's budget that their holder may use, or split off for others.
pub struct Reservation(Arc<Account>);

struct Account {
    balance: Mutex<Balance>,
    budget: Arc<Budget>,
}

struct Balance {
    free: usize,
    /// The accounts that the bytes came from, and how many each has yet to get back.
    debts: Vec<(Arc<Account>, usize)>,
    /// True once the reservation is dropped. Bytes that return then go on to the lenders.
    is_closed: bool,
}

struct Budget {
    bytes: usize,
    /// The bytes of all its regions that may be resident.
    touched: AtomicUsize,
}

impl Reservation {
    /// A whole budget.
    pub(crate) fn root(bytes: usize) -> Reservation {
        Reservation::open(&Arc::new(Budget { bytes, touched: AtomicUsize::new(0) }), bytes, vec![])
    }

    fn open(budget: &Arc<Budget>, free: usize, debts: Vec<(Arc<Account>, usize)>) -> Reservation {
        let balance = Mutex::new(Balance { free, debts, is_closed: false });
        Reservation(Arc::new(Account { balance, budget: budget.clone() }))
    }

    /// The bytes that have not been split off.
    pub fn bytes(&self) -> usize {
        lock(&self.0.balance).free
    }

    /// Splits `bytes` off. If there are too few, it fails and changes nothing.
    pub fn split(&self, bytes: usize) -> Result<Reservation> {
        match self.try_take(bytes) {
            true => Ok(Reservation::open(&self.0.budget, bytes, vec![(self.0.clone(), bytes)])),
            false => Err(Error::Overdrawn { wanted: bytes, left: self.bytes() }),
        }
    }

    /// Splits off `bytes`, or all that is left if that is less.
    pub fn split_up_to(&self, bytes: usize) -> Reservation {
        let mut balance = lock(&self.0.balance);
        let bytes = bytes.min(balance.free);
        balance.free -= bytes;
        Reservation::open(&self.0.budget, bytes, vec![(self.0.clone(), bytes)])
    }

    /// Splits off all that is left.
    pub fn rest(&self) -> Reservation {
        self.split_up_to(usize::MAX)
    }

    /// One reservation with the bytes of both.
    pub fn join(self, other: Reservation) -> Reservation {
        let debts = [&self, &other]
            .map(|part| (part.0.clone(), std::mem::take(&mut lock(&part.0.balance).free)));
        Reservation::open(&self.0.budget, debts[0].1 + debts[1].1, debts.into())
    }

    /// A counter for `bytes` of this reservation. It limits their use, and does not take them.
    pub(crate) fn allowance(&self, bytes: usize) -> Reservation {
        Reservation::open(&self.0.budget, bytes, vec![])
    }

    /// As [`Reservation::split`], for pages, which are too many to have an account each.
    pub(crate) fn try_take(&self, bytes: usize) -> bool {
        let mut balance = lock(&self.0.balance);
        balance.free.checked_sub(bytes).map(|left| balance.free = left).is_some()
    }

    pub(crate) fn give_back(&self, bytes: usize) {
        self.0.credit(bytes, false);
    }

    /// Notes that a region has gone from `before` bytes to `after`.
    pub(super) fn note_touched(&self, before: usize, after: usize) {
        if cfg!(debug_assertions) {
            let (Budget { bytes, touched }, change) = (&*self.0.budget, after.wrapping_sub(before));
            let sum = touched.fetch_add(change, Relaxed).wrapping_add(change);
            assert!(sum <= *bytes || after < before, "{sum} bytes in use, of a budget of {bytes}");
        }
    }
}

impl Account {
    fn credit(&self, bytes: usize, closes: bool) {
        let Balance { free, debts, is_closed } = &mut *lock(&self.balance);
        (*free, *is_closed) = (*free + bytes, *is_closed || closes);
        for (lender, owed) in debts.iter_mut().filter(|_| *is_closed) {
            let repaid = (*owed).min(*free);
            (*owed, *free) = (*owed - repaid, *free - repaid);
            lender.credit(repaid, false);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.credit(0, true);
    }
}

impl Drop for Balance {
    fn drop(&mut self) {
        let adds_up = self.debts.iter().all(|&(_, owed)| owed == 0 && self.free == 0);
        debug_assert!(adds_up || thread::panicking(), "a reservation does not add up");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overdrawing_fails_and_changes_nothing() {
        let budget = Reservation::root(100);
        let _held = budget.split(60).unwrap();
        assert!(matches!(budget.split(41), Err(Error::Overdrawn { wanted: 41, left: 40 })));
        assert_eq!((budget.bytes(), budget.split_up_to(41).bytes()), (40, 40));
    }

    #[test]
    fn bytes_return_to_where_they_came_from_in_any_order() {
        let (work, pages) = (Reservation::root(100), Reservation::root(50));
        let both = work.split(30).unwrap().join(pages.split(20).unwrap());
        let (small, large) = (both.split(5).unwrap(), both.split(40).unwrap());
        drop(both);
        assert_eq!(work.bytes() + pages.bytes(), 105);
        drop((large, small));
        assert_eq!((work.bytes(), pages.bytes()), (100, 50));
    }
}
