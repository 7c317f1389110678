use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use hashfold_engine::leftovers::nameless_file;
use hashfold_engine::{Cancellation, Context, Plan, Progress};
use serde::{Deserialize, Serialize};

use crate::storage::local_path;
use crate::wording::with_flags;
use crate::{Error, ErrorKind, Result, Size, system};

/// What a job may use. What is not set comes from the machine.
#[derive(Clone, Default)]
pub struct Resources {
    pub memory: Option<usize>,
    /// The part of the budget that the caller uses itself.
    pub reserved: usize,
    pub threads: Option<usize>,
    pub temp_dir: Option<PathBuf>,
    pub progress: Arc<Progress>,
    pub cancellation: Cancellation,
    /// Set for a task of a cluster.
    pub geometry: Option<Geometry>,
    /// True if messages about the inputs name flags, and not the library's settings.
    pub names_flags: bool,
    /// Lets tests shrink the plan.
    pub adjust_plan: Option<AdjustPlan>,
}

/// What all tasks of a job must agree on, whatever their threads and their inputs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Geometry {
    pub seed: u64,
    pub partitions: usize,
    pub block_bytes: usize,
    pub run_block_bytes: usize,
}

type AdjustPlan = Arc<dyn Fn(&mut Plan) + Send + Sync>;

/// The budget from which the whole process is counted, and so the least default.
const LEAST_DEFAULT: usize = 16 << 20;

/// Reading ahead may fill one part in this many of the memory that the budget leaves free.
const CACHE_SHARE: usize = 4;

impl Resources {
    pub fn budget(&self) -> usize {
        self.memory.unwrap_or_else(|| (system::memory_left() / 2).max(LEAST_DEFAULT))
    }

    /// The most threads; the budget may allow fewer.
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, NonZero::get))
    }

    /// A message in the words of the job's user.
    pub fn worded(&self, message: String) -> String {
        if self.names_flags { with_flags(&message) } else { message }
    }

    fn temp_dir(&self) -> Result<PathBuf> {
        let Some(dir) = &self.temp_dir else { return Ok(system::temp_dir()) };
        // A slip of the pen should show now, and not hours later at the first spill.
        match local_path(dir).and_then(|path| nameless_file(&path).map(|_| path)) {
            Ok(path) => Ok(path.into_owned()),
            Err(source) => Err(hashfold_engine::Error::Spill { dir: dir.clone(), source }.into()),
        }
    }

    /// Plans a job in `memory`, of which its caller keeps `reserved` more than `self.reserved`.
    pub(crate) fn plan(&self, memory: usize, reserved: usize) -> Option<Plan> {
        Plan::new(memory, self.reserved + reserved, self.threads())
    }

    /// The context of a step that reads no inputs. Its caller keeps `reserved` bytes.
    pub fn context(&self, reserved: usize) -> Result<Arc<Context>> {
        self.start(plan_or_advise(self.budget(), |memory| self.plan(memory, reserved))?, false)
    }

    /// The geometry of a job in which `reducers` tasks divide the keys of about `text_bytes`.
    pub fn geometry(&self, reducers: usize, text_bytes: Option<u64>) -> Result<Geometry> {
        let [narrow, wide] = [1, usize::MAX]
            .map(|threads| Resources { threads: Some(threads), ..self.clone() }.context(0));
        let (narrow, &Plan { seed, block_bytes, run_block_bytes, .. }) =
            (&narrow?.plan, &wide?.plan);
        let partitions = match narrow.partitions_for(text_bytes) / reducers {
            // Pages can be an eighth of their size before they are too small to be worth filling.
            0 => reducers.min(8 * narrow.fan_out),
            each => each * reducers,
        };
        Ok(Geometry { seed, partitions, block_bytes, run_block_bytes })
    }

    /// For a job that `is_tiny`, asking the system for its cache would take longer than the work.
    pub(crate) fn start(&self, mut plan: Plan, is_tiny: bool) -> Result<Arc<Context>> {
        if !is_tiny {
            plan.cache_bytes = system::memory_left().saturating_sub(plan.memory) / CACHE_SHARE;
        }
        self.adjust_plan.iter().for_each(|adjust| adjust(&mut plan));
        if let Some(Geometry { seed, partitions, block_bytes, run_block_bytes }) = self.geometry {
            plan = Plan { seed, block_bytes, run_block_bytes, ..plan };
            plan.fix_partitions(partitions);
        }
        Ok(Context::new(plan, self.temp_dir()?, self.progress.clone(), self.cancellation.clone())?)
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

/// The `plan` for `memory`, or an error that names a budget which has one.
pub(crate) fn plan_or_advise<T>(memory: usize, plan: impl Fn(usize) -> Option<T>) -> Result<T> {
    let kind = if memory < Plan::LEAST_MEMORY { ErrorKind::Usage } else { ErrorKind::Resources };
    plan(memory).ok_or_else(|| {
        let needed = budget_that(memory, |budget| plan(budget).is_some());
        let problem = format!("a budget of {memory} bytes is too small");
        Error::new(kind, format_args!("{problem}; this job needs `Job::memory` {needed}"))
    })
}
