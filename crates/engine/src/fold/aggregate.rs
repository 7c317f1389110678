use bytemuck::Pod;

/// How the values of one key become its state. They arrive in no defined order, and in parts that
/// are then merged. The tables are compiled for each aggregate.
pub trait Aggregate: Copy + Send + Sync {
    /// One to twelve words.
    type State: Pod + Send;

    /// True if a state is a `u64`, and the value that `init` would turn into it. Such a state
    /// travels as that value, which is shorter.
    const STATE_IS_VALUE: bool = false;

    /// The state of a key that has one value.
    fn init(self, value: u64) -> Self::State;

    /// The state of the values of both. `None` means overflow, and ends the job.
    fn merge(self, state: Self::State, other: Self::State) -> Option<Self::State>;

    #[inline(always)]
    fn update(self, state: Self::State, value: u64) -> Option<Self::State> {
        self.merge(state, self.init(value))
    }
}

/// Adds up a key's values.
#[derive(Clone, Copy)]
pub struct Sum;

impl Aggregate for Sum {
    type State = u64;
    const STATE_IS_VALUE: bool = true;

    #[inline(always)]
    fn init(self, value: u64) -> u64 {
        value
    }

    #[inline(always)]
    fn merge(self, sum: u64, other: u64) -> Option<u64> {
        sum.checked_add(other)
    }
}

/// Keeps the least of a key's values.
#[derive(Clone, Copy)]
pub struct Min;

impl Aggregate for Min {
    type State = u64;
    const STATE_IS_VALUE: bool = true;

    #[inline(always)]
    fn init(self, value: u64) -> u64 {
        value
    }

    #[inline(always)]
    fn merge(self, least: u64, other: u64) -> Option<u64> {
        Some(least.min(other))
    }
}
