//! Decides which worker reads what, and opens inputs as they are needed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use hashfold_engine::sequencer::Sequencer;
use hashfold_engine::serial::Lane;
use hashfold_engine::{Recruit, lock};

use super::ahead::{self, Next, ReadAhead, StoredBlock};
use super::buffer::BlockBuffer;
use super::in_flight::InFlight;
use super::open::{self, OpenInput};
use super::range::{FileRange, needs_sequence};
use super::raw::{RawBlock, read_failure};
use super::rows::Rows;
use super::spool::SpoolReader;
use super::stream::StreamReader;
use super::{Feed, ScanOrder};
use crate::bytes::Access;
use crate::records::{InputFormat, Layout};
use crate::{COMPRESSION_RATIO, InputSet, Result};

/// A sample is better for being taken from many places.
const SAMPLE_BLOCK_BYTES: usize = 32 << 10;

pub(super) struct Queue<'s> {
    input_set: &'s InputSet<'s>,
    pub order: ScanOrder,
    block_bytes: usize,
    /// The distance from one block of a sample to the next.
    stride: Option<u64>,
    lines: Arc<Layout>,
    state: Mutex<State<'s>>,
    changed: Condvar,
    /// One for each stream that could be read at once, if there were workers enough.
    lanes: Vec<Lane>,
    pub in_flight: InFlight,
}

struct State<'s> {
    unopened: Range<usize>,
    /// How far into the unopened inputs a sample's next block lies.
    skip: u64,
    /// Open inputs that no worker is reading, in order. The first is taken first, so a worker that
    /// meets a fault never leaves an earlier input without a reader.
    idle: VecDeque<Claimed<'s>>,
    /// The inputs that workers are opening or reading.
    busy: Vec<usize>,
    ahead: ReadAhead<'s>,
    claimed: u64,
    sleepers: usize,
    /// The input and the number of the first block so far that has a fault.
    fault: Option<(usize, u64)>,
}

impl<'s> State<'s> {
    fn has_unclaimed(&self) -> bool {
        !(self.idle.is_empty() && self.unopened.is_empty() && self.ahead.is_empty())
    }

    fn set_idle(&mut self, source: Option<Claimed<'s>>) {
        let Some(source) = source else { return };
        if self.fault.is_none_or(|(faulty, _)| source.input() < faulty) {
            let place = self.idle.partition_point(|other| other.input() < source.input());
            self.idle.insert(place, source);
        }
    }
}

pub(super) enum Claimed<'s> {
    Unopened { input: usize, skip: u64 },
    Range(FileRange, Option<Arc<Rows<'s>>>),
    Stream { reader: Box<StreamReader<'s>>, blocks_left: u64 },
    Stored(usize, Result<StoredBlock>),
    Spool(SpoolReader<'s>),
}

impl<'s> Queue<'s> {
    pub fn new(input_set: &'s InputSet<'s>, feed: &Feed<'s>, order: ScanOrder) -> Queue<'s> {
        let (mut block_bytes, mut stride, mut idle) =
            (input_set.context.plan.block_bytes, None, VecDeque::new());
        let unopened = match feed {
            Feed::Inputs(inputs) => inputs.clone(),
            Feed::Sample { inputs, bytes } => {
                block_bytes = block_bytes.min(SAMPLE_BLOCK_BYTES);
                let blocks = bytes.div_ceil(block_bytes as u64).max(1);
                stride = input_set
                    .stored_bytes(inputs.clone())
                    .map(|total| (total / blocks).max(block_bytes as u64));
                inputs.clone()
            }
            Feed::Spool(spool) => {
                idle.extend(spool.reader().map(Claimed::Spool));
                0..0
            }
        };
        let ahead_bytes =
            if order == ScanOrder::Any { 0 } else { feed.read_ahead_bytes(input_set) };
        let mean_bytes =
            feed.stored_bytes(input_set).unwrap_or(0) / feed.inputs().len().max(1) as u64;
        let lanes = match order {
            ScanOrder::Any => usize::MAX,
            _ => 1 + ahead_bytes / (mean_bytes * COMPRESSION_RATIO).max(1) as usize,
        };
        Queue {
            input_set,
            order,
            block_bytes,
            stride,
            lines: Arc::new(Layout::Lines),
            state: Mutex::new(State {
                unopened,
                skip: 0,
                idle,
                busy: Vec::new(),
                ahead: ReadAhead::new(&input_set.context, ahead_bytes),
                claimed: 0,
                sleepers: 0,
                fault: None,
            }),
            changed: Condvar::default(),
            lanes: (0..lanes.min(input_set.decoders.most).min(feed.inputs().len()).max(1))
                .map(|_| Lane::default())
                .collect(),
            in_flight: InFlight::default(),
        }
    }

    /// The number and the source of one more block. Until there is one, it may read ahead.
    pub fn claim(&self, buffer: &mut BlockBuffer<'_>) -> Result<Option<(u64, Claimed<'s>)>> {
        let mut state = lock(&self.state);
        loop {
            self.input_set.context.check()?;
            if let Some(source) = state.idle.pop_front().or_else(|| self.next_input(&mut state)) {
                match &source {
                    Claimed::Range(range, rows) => state.set_idle(self.range_after(range, rows)),
                    Claimed::Stored(..) => {}
                    _ => state.busy.push(source.input()),
                }
                self.in_flight.add(state.claimed, source.input());
                state.claimed += 1;
                if state.has_unclaimed() {
                    self.wake(&state);
                }
                return Ok(Some((state.claimed - 1, source)));
            }
            if state.unopened.is_empty() && state.busy.is_empty() && state.ahead.is_empty() {
                self.changed.notify_all();
                return Ok(None);
            }
            state = match self.claim_ahead(&mut state) {
                Some(source) => {
                    let pool = state.ahead.pool();
                    self.wake(&state);
                    drop(state);
                    let (input, lane) = (source.input(), self.lane_of(source.input()));
                    let read = || ahead::read(self.open_stream(source), &pool, buffer);
                    let reading = self.input_set.context.in_lane(lane, read);
                    let mut state = lock(&self.state);
                    state.ahead.put_back(input, reading);
                    state
                }
                None => self.sleep(state)?,
            };
        }
    }

    /// Calls for one more worker, if there is work and none is waiting for any.
    pub fn recruit_if_needed(&self, recruit: Recruit<'_>) {
        let is_needed = |state: &State<'s>| state.sleepers == 0 && state.has_unclaimed();
        if is_needed(&lock(&self.state)) {
            recruit();
        }
    }

    fn sleep<'a>(&self, mut state: MutexGuard<'a, State<'s>>) -> Result<MutexGuard<'a, State<'s>>> {
        state.sleepers += 1;
        let mut state = self.input_set.context.wait(&self.changed, state)?;
        state.sleepers -= 1;
        Ok(state)
    }

    /// Wakes a worker, which wakes another if it finds work.
    fn wake(&self, state: &State<'s>) {
        match (state.sleepers, state.fault) {
            (0, _) => {}
            (_, None) => self.changed.notify_one(),
            (_, Some(_)) => self.changed.notify_all(),
        }
    }

    pub fn complete(&self, number: u64) {
        self.in_flight.remove(number);
        let state = lock(&self.state);
        // Otherwise this worker will itself take up whatever its block has held back.
        if state.fault.is_some() {
            self.wake(&state);
        }
    }

    /// Completes a block that has a fault, and returns once no fault can come before it in the inputs.
    /// Fails if one does, as that stops the job.
    pub fn complete_faulty(&self, input: usize, number: u64) -> Result<()> {
        let (mut state, place) = (lock(&self.state), (input, number));
        state.fault = Some(state.fault.map_or(place, |other| other.min(place)));
        state.unopened = 0..0;
        state.idle.retain(|source| source.input() < input);
        state.ahead.clear();
        self.in_flight.remove(number);
        self.wake(&state);
        while state.fault != Some(place)
            || !state.idle.is_empty()
            || self.in_flight.has_any_before(input, number)
        {
            state = self.sleep(state)?;
        }
        Ok(())
    }

    fn next_input(&self, state: &mut State<'s>) -> Option<Claimed<'s>> {
        if state.busy.is_empty() {
            match state.ahead.next() {
                Next::Block(input, block) => return Some(Claimed::Stored(input, block)),
                Next::Stream(reader) => {
                    return Some(Claimed::Stream { reader, blocks_left: u64::MAX });
                }
                Next::NotYet => return None,
                Next::Nothing => {}
            }
        }
        let pins = &self.input_set.pins;
        loop {
            let input = state.unopened.clone().next()?;
            if !self.may_open(input, &state.busy) {
                return None;
            }
            state.unopened.start += 1;
            let (skip, len) = (state.skip, pins[input].len());
            let Some(stride) = self.stride else { return Some(Claimed::Unopened { input, skip }) };
            state.skip = (skip + len.saturating_sub(skip).next_multiple_of(stride)) - len;
            if skip < len {
                return Some(Claimed::Unopened { input, skip });
            }
        }
    }

    fn may_open(&self, input: usize, busy: &[usize]) -> bool {
        if busy.is_empty() {
            return self.in_flight.inputs() < self.input_set.demands.open_inputs;
        }
        let pins = &self.input_set.pins;
        let decoding = busy
            .iter()
            .chain([&input])
            .filter(|&&input| pins[input].possible_compression().is_some());
        // One writer may fill FIFOs in turn, so those are opened in turn.
        self.order == ScanOrder::Any
            && pins[input].access != Access::Stream
            && decoding.count() <= self.input_set.decoders.count
            && self.in_flight.inputs() < self.input_set.demands.open_inputs
    }

    /// A later stream to read a block of, if there is room for that.
    fn claim_ahead(&self, state: &mut State<'s>) -> Option<Claimed<'s>> {
        let InputSet { pins, decoders, .. } = self.input_set;
        if !state.ahead.has_room() {
            return None;
        }
        if let Some(reader) = state.ahead.claim() {
            return Some(Claimed::Stream { reader, blocks_left: u64::MAX });
        }
        let has_decoder = state.busy.len() + state.ahead.open_streams() < decoders.count;
        let is_compressed = |&input: &usize| matches!(pins[input].access, Access::Compressed(_));
        let input = state.unopened.clone().next().filter(is_compressed).filter(|_| has_decoder)?;
        state.unopened.start += 1;
        state.ahead.claim_new(input);
        Some(Claimed::Unopened { input, skip: 0 })
    }

    fn range_after(&self, range: &FileRange, rows: &Option<Arc<Rows<'s>>>) -> Option<Claimed<'s>> {
        let next = range.moved_by(self.stride.unwrap_or(self.block_bytes as u64))?;
        Some(Claimed::Range(next, rows.clone()))
    }

    fn lane_of(&self, input: usize) -> &Lane {
        let is_pipe = self.input_set.pins[input].access == Access::Stream;
        &self.lanes[if is_pipe { 0 } else { input % self.lanes.len() }]
    }

    /// Reads a claimed block, and lets others at its source as soon as it can.
    pub fn fetch(&self, source: Claimed<'s>, buffer: &mut BlockBuffer<'_>) -> Result<RawBlock> {
        let (input, input_set, size) = (source.input(), self.input_set, self.block_bytes);
        match source {
            Claimed::Unopened { skip, .. } => {
                let source = self.open(input, skip)?;
                if let Claimed::Range(range, rows) = &source {
                    self.release(input, self.range_after(range, rows));
                }
                self.fetch(source, buffer)
            }
            Claimed::Range(range, None) => range.read(input_set, size, self.lines.clone(), buffer),
            Claimed::Range(range, Some(rows)) => rows.read(&range, input_set, size, buffer),
            Claimed::Stream { mut reader, blocks_left } => {
                let is_plain = input_set.pins[input].access == Access::Plain;
                let raw =
                    input_set.context.in_lane(self.lane_of(input), || reader.read(size, buffer))?;
                let rest = match &*raw.layout {
                    _ if reader.has_ended() || blocks_left == 1 => None,
                    Layout::Table(_) if is_plain => self.rows_after(&raw)?,
                    _ => Some(Claimed::Stream { reader, blocks_left: blocks_left - 1 }),
                };
                self.release(input, rest);
                Ok(raw)
            }
            Claimed::Stored(_, block) => {
                let block = block?;
                let (pages, raw) = (block.pages(), block.load(buffer));
                lock(&self.state).ahead.note_freed(pages);
                raw
            }
            Claimed::Spool(reader) => {
                reader.read(input_set, buffer, |rest| self.release(input, rest.map(Claimed::Spool)))
            }
        }
    }

    /// The ranges of a plain table, after its `first` block.
    fn rows_after(&self, first: &RawBlock) -> Result<Option<Claimed<'s>>> {
        let (RawBlock { input, layout, .. }, input_set) = (first, self.input_set);
        let Layout::Table(table) = &**layout else { return Ok(None) };
        let file = open::reopen(input_set, *input)
            .map_err(|it| read_failure(input_set, *input, None, it))?;
        let offset = (first.heading.len() + first.bytes.end) as u64;
        let starts = self.stride.is_none().then(|| Sequencer::new(&input_set.context, offset));
        let rows = Rows { layout: layout.clone(), dialect: table.dialect, first: offset, starts };
        let range = FileRange { input: *input, file: Arc::new(file), offset };
        Ok(range.moved_by(0).map(|range| Claimed::Range(range, Some(Arc::new(rows)))))
    }

    fn open_stream(&self, source: Claimed<'s>) -> Result<Box<StreamReader<'s>>> {
        match source {
            Claimed::Stream { reader, .. } => Ok(reader),
            Claimed::Unopened { input, .. } => self.open_stream(self.open(input, 0)?),
            _ => unreachable!("a compressed input is a stream"),
        }
    }

    fn open(&self, input: usize, skip: u64) -> Result<Claimed<'s>> {
        let (input_set, pin) = (self.input_set, &self.input_set.pins[input]);
        let is_pipe = pin.access == Access::Stream && input_set.inputs.slice_at(input).is_none();
        let live = self.order == ScanOrder::Output && is_pipe;
        // Helpers read far ahead of the text that is asked for.
        let threads = if live || self.stride.is_some() { 0 } else { input_set.decoders.threads };
        let open = || {
            let format = input_set.syntax.format_of(input);
            match open::open(input_set, input, matches!(format, InputFormat::Table(_)), threads)? {
                OpenInput::File(file) if needs_sequence(&file, format)? => {
                    open::open(input_set, input, true, threads)
                }
                opened => Ok(opened),
            }
        };
        let reader = match open().map_err(|error| read_failure(input_set, input, None, error))? {
            OpenInput::File(file) => {
                return Ok(Claimed::Range(FileRange { input, file, offset: skip }, None));
            }
            OpenInput::Text(stream) => StreamReader::of_text(input_set, input, stream, live)?,
            OpenInput::Keys(stream) => StreamReader::of_keys(input_set, input, stream),
        };
        let blocks_left =
            self.stride.map_or(u64::MAX, |stride| (pin.len() - skip).div_ceil(stride));
        Ok(Claimed::Stream { reader: Box::new(reader), blocks_left })
    }

    fn release(&self, input: usize, rest: Option<Claimed<'s>>) {
        let mut state = lock(&self.state);
        state.busy.retain(|&busy| busy != input);
        state.set_idle(rest);
        self.wake(&state);
    }
}

impl Claimed<'_> {
    pub fn input(&self) -> usize {
        match self {
            Claimed::Unopened { input, .. } | Claimed::Stored(input, _) => *input,
            Claimed::Range(range, _) => range.input,
            Claimed::Stream { reader, .. } => reader.input,
            Claimed::Spool(_) => 0,
        }
    }
}
