use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use hashfold_engine::Plan;
use hashfold_engine::leftovers::nameless_file;

use crate::storage::local_path;
use crate::{Error, ErrorKind, Progress, Result, Size, system};

/// What a job may use. What is not set comes from the machine.
#[derive(Clone, Default)]
pub struct Resources {
    pub memory: Option<usize>,
    /// The part of the budget that the caller uses itself.
    pub reserved: usize,
    /// What it uses beside that, for a given budget. A message that asks for a larger budget must
    /// allow for this too.
    pub reserved_of_budget: Option<fn(usize) -> usize>,
    pub threads: Option<usize>,
    pub temp_dir: Option<PathBuf>,
    pub progress: Arc<Progress>,
    /// Whether messages about the inputs name flags, and not the library's settings.
    pub names_flags: bool,
    /// Lets tests shrink the plan.
    pub adjust_plan: Option<AdjustPlan>,
}

type AdjustPlan = Arc<dyn Fn(&mut Plan) + Send + Sync>;

/// The budget from which the whole process is counted, and so the least default.
const LEAST_DEFAULT: usize = 16 << 20;

impl Resources {
    pub fn budget(&self) -> usize {
        self.memory.unwrap_or_else(|| (system::memory_left() / 2).max(LEAST_DEFAULT))
    }

    /// The most threads; the budget may allow fewer.
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, NonZero::get))
    }

    pub(crate) fn temp_dir(&self) -> Result<PathBuf> {
        let Some(dir) = &self.temp_dir else { return Ok(system::temp_dir()) };
        // A slip of the pen should show now, and not hours later at the first spill.
        match local_path(dir).and_then(|path| nameless_file(&path).map(|_| path)) {
            Ok(path) => Ok(path.into_owned()),
            Err(source) => Err(hashfold_engine::Error::Spill { dir: dir.clone(), source }.into()),
        }
    }

    /// Plans a job in `memory`, of which its caller keeps `reserved` more than `self.reserved`.
    pub(crate) fn plan(&self, memory: usize, reserved: usize) -> Option<Plan> {
        let growing = self.reserved_of_budget.map_or(0, |bytes| bytes(memory));
        Plan::new(memory, self.reserved + growing + reserved, self.threads())
    }
}

/// The first budget in small steps above `memory` that is `enough`.
pub(crate) fn budget_that(memory: usize, enough: impl Fn(usize) -> bool) -> Size {
    let round = |bytes: usize| bytes.next_multiple_of(1 << bytes.ilog2().saturating_sub(3).max(20));
    let mut budgets = std::iter::successors(Some(memory), |&budget| {
        (budget < 1 << 50).then(|| round(budget + 1))
    });
    Size(budgets.find(|&budget| enough(budget)).unwrap_or(1 << 50))
}

pub(crate) fn too_little_memory(memory: usize, needed: Size) -> Error {
    let kind = if memory < Plan::LEAST_MEMORY { ErrorKind::Usage } else { ErrorKind::Resources };
    Error::new(
        kind,
        format_args!(
            "a budget of {} bytes is too small; this job needs `Job::memory` {needed}",
            memory
        ),
    )
}
