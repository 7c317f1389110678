//! Has helper threads work on jobs, which come back in their order.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use hashfold_engine::lock;
use hashfold_engine::serial::with_helpers;

const STACK_LIMIT: usize = 1 << 20;
/// What a helper's stack takes of the resident size.
pub(crate) const STACK_BYTES: usize = 128 << 10;

type Request<J> = (J, SyncSender<J>);

pub(crate) struct Pipeline<J> {
    work: fn(&mut J),
    /// `None` only while it is dropped.
    requests: Option<Sender<Request<J>>>,
    waiting: Arc<Mutex<Receiver<Request<J>>>>,
    replies: VecDeque<Mutex<Receiver<J>>>,
    helpers: Vec<JoinHandle<()>>,
    most_helpers: usize,
}

/// The jobs that keep this many helpers busy, though some take longer than others.
pub(crate) fn jobs_for(helpers: usize) -> usize {
    helpers + helpers / 2 + 1
}

impl<J: Send + 'static> Pipeline<J> {
    /// Helpers start as they are needed. With none, a job is done when it is pushed.
    pub fn new(most_helpers: usize, work: fn(&mut J)) -> Pipeline<J> {
        let (requests, waiting) = mpsc::channel();
        let (requests, waiting) = (Some(requests), Arc::new(Mutex::new(waiting)));
        Pipeline {
            work,
            requests,
            waiting,
            replies: VecDeque::new(),
            helpers: Vec::new(),
            most_helpers,
        }
    }

    pub fn is_full(&self) -> bool {
        self.replies.len() >= jobs_for(self.most_helpers)
    }

    pub fn push(&mut self, mut job: J) {
        let (reply, replied) = mpsc::sync_channel(1);
        self.replies.push_back(Mutex::new(replied));
        if self.helpers.len() < self.most_helpers.min(self.replies.len()) {
            let (waiting, work) = (self.waiting.clone(), self.work);
            let next = move || lock(&waiting).recv().ok();
            let help = move || {
                while let Some((mut job, reply)) = next() {
                    work(&mut job);
                    let _ = reply.send(job);
                }
            };
            self.helpers.extend(thread::Builder::new().stack_size(STACK_LIMIT).spawn(help).ok());
        }
        let is_sent = match self.requests.as_ref().filter(|_| !self.helpers.is_empty()) {
            Some(requests) => requests.send((job, reply)).is_ok(),
            None => {
                (self.work)(&mut job);
                reply.send(job).is_ok()
            }
        };
        assert!(is_sent, "both receivers are here");
    }

    /// Waits for the oldest job.
    pub fn pop(&mut self) -> Option<J> {
        let reply = self.replies.pop_front()?;
        Some(with_helpers(|| lock(&reply).recv()).expect("a helper has panicked"))
    }
}

impl<J> Drop for Pipeline<J> {
    fn drop(&mut self) {
        self.requests = None;
        lock(&self.waiting).try_iter().for_each(drop);
        self.helpers.drain(..).for_each(|helper| drop(helper.join()));
    }
}
