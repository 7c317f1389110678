use bytemuck::Pod;

/// How the values of one key become its state. They arrive in no defined order, and in parts that
/// are then merged. The tables are compiled for each aggregate.
pub trait Aggregate: Copy + Send + Sync {
    /// One to twelve words.
    type State: Pod + Send;

    /// Only a [`Combine`] sets this.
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

/// An aggregate whose state is a value like the others. It travels as one, which is shorter.
pub trait Combine: Copy + Send + Sync {
    fn combine(self, left: u64, right: u64) -> Option<u64>;
}

impl<C: Combine> Aggregate for C {
    type State = u64;
    const STATE_IS_VALUE: bool = true;

    #[inline(always)]
    fn init(self, value: u64) -> u64 {
        value
    }

    #[inline(always)]
    fn merge(self, state: u64, other: u64) -> Option<u64> {
        self.combine(state, other)
    }
}

#[derive(Clone, Copy)]
pub struct Sum;

impl Combine for Sum {
    #[inline(always)]
    fn combine(self, left: u64, right: u64) -> Option<u64> {
        left.checked_add(right)
    }
}

#[derive(Clone, Copy)]
pub struct Min;

impl Combine for Min {
    #[inline(always)]
    fn combine(self, left: u64, right: u64) -> Option<u64> {
        Some(left.min(right))
    }
}
