use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks, ignoring poison: `Context::run` passes on the panic that caused it.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
