//! Decides which worker reads what, and opens inputs as they are needed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};

use hashfold_engine::lock;
use hashfold_engine::serial::Lane;

use super::ScanOrder;
use super::buffer::BlockBuffer;
use super::in_flight::InFlight;
use super::open::{self, OpenInput};
use super::range::{FileRange, needs_sequence};
use super::raw::{RawBlock, read_failure};
use super::spool::{Spool, SpoolReader};
use super::stream::StreamReader;
use crate::bytes::Access;
use crate::input_set::OPEN_INPUTS;
use crate::records::{InputFormat, Layout};
use crate::{InputSet, Result};

/// A sample is better for being taken from many places.
const SAMPLE_BLOCK_BYTES: usize = 32 << 10;

/// What a pass reads.
#[derive(Clone)]
pub enum Feed<'a> {
    Inputs(Range<usize>),
    /// About `bytes` from all over some regular files.
    Sample {
        inputs: Range<usize>,
        bytes: u64,
    },
    Spool(&'a Spool),
}

impl Feed<'_> {
    pub fn inputs(&self) -> Range<usize> {
        match self {
            Feed::Inputs(inputs) | Feed::Sample { inputs, .. } => inputs.clone(),
            Feed::Spool(spool) => spool.inputs(),
        }
    }

    pub fn stored_bytes(&self, input_set: &InputSet<'_>) -> Option<u64> {
        match self {
            Feed::Inputs(inputs) => input_set.stored_bytes(inputs.clone()),
            Feed::Sample { bytes, .. } => Some(*bytes),
            Feed::Spool(spool) => Some(spool.bytes()),
        }
    }
}

pub(super) struct Queue<'s> {
    input_set: &'s InputSet<'s>,
    pub order: ScanOrder,
    block_bytes: usize,
    /// The distance from one block of a sample to the next.
    stride: Option<u64>,
    lines: Arc<Layout>,
    state: Mutex<State<'s>>,
    changed: Condvar,
    /// The serial step of reading streams and spools, which cannot be read side by side.
    reading: Lane,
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
    claimed: u64,
    /// The input and the number of the first block so far that has a fault.
    fault: Option<(usize, u64)>,
}

impl<'s> State<'s> {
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
    Range(FileRange),
    Stream { reader: Box<StreamReader<'s>>, blocks_left: u64, own_lane: Lane },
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
                idle.push_back(Claimed::Spool(spool.reader()));
                0..0
            }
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
                claimed: 0,
                fault: None,
            }),
            changed: Condvar::default(),
            reading: Lane::default(),
            in_flight: InFlight::default(),
        }
    }

    /// The number and the source of one more block.
    pub fn claim(&self) -> Result<Option<(u64, Claimed<'s>)>> {
        self.input_set.context.check()?;
        let mut state = lock(&self.state);
        loop {
            if let Some(source) = state.idle.pop_front().or_else(|| self.next_input(&mut state)) {
                match &source {
                    Claimed::Range(range) => state.set_idle(self.range_after(range)),
                    _ => state.busy.push(source.input()),
                }
                self.in_flight.add(state.claimed, source.input());
                state.claimed += 1;
                return Ok(Some((state.claimed - 1, source)));
            }
            if state.unopened.is_empty() && state.busy.is_empty() {
                return Ok(None);
            }
            state = self.input_set.context.wait(&self.changed, state)?;
        }
    }

    pub fn complete(&self, number: u64) {
        self.in_flight.remove(number);
        self.changed.notify_all();
    }

    /// Completes a block that has a fault, and returns once no fault can come before it in the inputs.
    /// Fails if one does, as that stops the job.
    pub fn complete_faulty(&self, input: usize, number: u64) -> Result<()> {
        let (mut state, place) = (lock(&self.state), (input, number));
        state.fault = Some(state.fault.map_or(place, |other| other.min(place)));
        state.unopened = 0..0;
        state.idle.retain(|source| source.input() < input);
        self.complete(number);
        while state.fault != Some(place)
            || !state.idle.is_empty()
            || self.in_flight.has_any_before(input, number)
        {
            state = self.input_set.context.wait(&self.changed, state)?;
        }
        Ok(())
    }

    fn next_input(&self, state: &mut State<'s>) -> Option<Claimed<'s>> {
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
            return self.in_flight.inputs() < OPEN_INPUTS;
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
            && self.in_flight.inputs() < OPEN_INPUTS
    }

    fn range_after(&self, range: &FileRange) -> Option<Claimed<'s>> {
        range.moved_by(self.stride.unwrap_or(self.block_bytes as u64)).map(Claimed::Range)
    }

    /// Reads a claimed block, and lets others at its source as soon as it can.
    pub fn fetch(&self, source: Claimed<'s>, buffer: &mut BlockBuffer<'_>) -> Result<RawBlock> {
        let (input, context) = (source.input(), &self.input_set.context);
        match source {
            Claimed::Unopened { skip, .. } => {
                let source = self.open(input, skip)?;
                if let Claimed::Range(range) = &source {
                    self.release(input, self.range_after(range));
                }
                self.fetch(source, buffer)
            }
            Claimed::Range(range) => {
                range.read(self.input_set, self.block_bytes, self.lines.clone(), buffer)
            }
            Claimed::Stream { mut reader, blocks_left, own_lane } => {
                let lane = if self.order == ScanOrder::Any { &own_lane } else { &self.reading };
                let raw = context.in_lane(lane, || reader.read(self.block_bytes, buffer))?;
                let goes_on = !reader.has_ended() && blocks_left > 1;
                self.release(
                    input,
                    goes_on.then(|| Claimed::Stream {
                        reader,
                        blocks_left: blocks_left - 1,
                        own_lane,
                    }),
                );
                Ok(raw)
            }
            Claimed::Spool(mut reader) => {
                let raw = context.in_lane(&self.reading, || reader.read(self.input_set, buffer))?;
                self.release(input, (!reader.has_ended()).then_some(Claimed::Spool(reader)));
                Ok(raw)
            }
        }
    }

    fn open(&self, input: usize, skip: u64) -> Result<Claimed<'s>> {
        let (input_set, pin) = (self.input_set, &self.input_set.pins[input]);
        let open = || {
            let format = &input_set.syntax.format;
            match open::open(input_set, input, matches!(format, InputFormat::Table(_)))? {
                OpenInput::File(file) if needs_sequence(&file, format)? => {
                    open::open(input_set, input, true)
                }
                opened => Ok(opened),
            }
        };
        let is_pipe = pin.access == Access::Stream && input_set.inputs.slice_at(input).is_none();
        let live = self.order == ScanOrder::Output && is_pipe;
        let reader = match open().map_err(|error| read_failure(input_set, input, None, error))? {
            OpenInput::File(file) => {
                return Ok(Claimed::Range(FileRange { input, file, offset: skip }));
            }
            OpenInput::Text(stream) => StreamReader::of_text(input_set, input, stream, live)?,
            OpenInput::Keys(stream) => StreamReader::of_keys(input_set, input, stream),
        };
        let blocks_left =
            self.stride.map_or(u64::MAX, |stride| (pin.len() - skip).div_ceil(stride));
        Ok(Claimed::Stream { reader: Box::new(reader), blocks_left, own_lane: Lane::default() })
    }

    fn release(&self, input: usize, rest: Option<Claimed<'s>>) {
        let mut state = lock(&self.state);
        state.busy.retain(|&busy| busy != input);
        state.set_idle(rest);
        drop(state);
        self.changed.notify_all();
    }
}

impl Claimed<'_> {
    pub fn input(&self) -> usize {
        match self {
            Claimed::Unopened { input, .. } => *input,
            Claimed::Range(range) => range.input,
            Claimed::Stream { reader, .. } => reader.input,
            Claimed::Spool(_) => 0,
        }
    }
}
