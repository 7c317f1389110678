//! Seeded records whose parts have types, in each format, with the values that they were made from.

use fastrand::Rng;
use hashfold::{Job, Key, Stats};

use crate::check::{Case, assert_same};
use crate::model::{Command, Document, Rules};
use crate::setup::Setup;
use crate::texts::pick;

pub const PARTS: [&str; 4] = ["who", "amount", "at", "note"];

#[derive(Clone)]
pub struct Order {
    /// By the index in [`PARTS`].
    pub texts: [String; 4],
    /// In units of 10^-20.
    pub amount: Option<i128>,
    /// Minutes since the start of May 2024.
    pub at: Option<i128>,
}

fn amount(rng: &mut Rng, has_long: bool) -> (String, i128) {
    let (cents, tiny) =
        (rng.i128(-300..300) * pick(rng, &[1, 100]), rng.i128(0..3) * i128::from(has_long));
    let sign = if cents < 0 { "-" } else { pick(rng, &["", "", "+"]) };
    let (whole, fraction) = (cents.abs() / 100, cents.abs() % 100);
    let text = match rng.u8(..4) {
        _ if tiny > 0 => format!("{sign}{whole}.{fraction:02}{tiny:018}"),
        0 => format!("{cents}e-2"),
        1 if fraction == 0 => format!("{sign}{whole}"),
        _ => format!("{sign}{whole}.{fraction:02}"),
    };
    (text, cents * 10i128.pow(18) + if cents < 0 { -tiny } else { tiny })
}

fn time(rng: &mut Rng) -> (String, i128) {
    let (day, hour, minute) = (rng.i128(1..4), rng.i128(2..5), 30 * rng.i128(0..2));
    let text = match rng.u8(..3) {
        0 => format!("2024-05-0{day}T0{hour}:{minute:02}:00Z"),
        1 => format!("2024-05-0{day}T0{}:{minute:02}-02:00", hour - 2),
        _ => format!("[0{day}/May/2024:0{}:{minute:02}:00 +0100]", hour + 1),
    };
    (text, (day * 24 + hour) * 60 + minute)
}

/// The first has every part. Of the others, some lack a value.
pub fn orders(rng: &mut Rng, count: usize) -> Vec<Order> {
    let (people, has_long) = (pick(rng, &[1, 5, 400, 4000]), rng.u8(..3) == 0);
    let order = |index| {
        let (amount, at) = (amount(rng, has_long), time(rng));
        let mut or_none = |(text, value)| match index > 0 && rng.u8(..8) == 0 {
            true => (pick(rng, &["", "-"]).to_string(), None),
            false => (text, Some(value)),
        };
        let (amount, at) = (or_none(amount), or_none(at));
        let who = if index > 0 && rng.u8(..20) == 0 {
            String::new()
        } else {
            format!("p{}", rng.u32(..people))
        };
        let long = "long ".repeat(30);
        let note = pick(rng, &["n", "n", "a, b", "say \"é\"", "nn\\", &long]);
        Order { texts: [who, amount.0, at.0, format!("{note}{index}")], amount: amount.1, at: at.1 }
    };
    (0..count).map(order).collect()
}

pub fn some_orders(rng: &mut Rng) -> Vec<Order> {
    let count = pick(rng, &[1, 8, 60, 60, 900]);
    orders(rng, count)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Table(char),
    Json,
    /// Fields between bars.
    Lines,
}

impl Layout {
    pub fn any(rng: &mut Rng) -> Layout {
        pick(rng, &[Layout::Table(','), Layout::Table(';'), Layout::Json, Layout::Lines])
    }

    pub fn name(self, part: usize) -> String {
        if self == Layout::Lines { (part + 1).to_string() } else { PARTS[part].into() }
    }

    pub fn key(self, names: Vec<String>) -> Key {
        match self {
            Layout::Table(_) => Key::Columns(names),
            Layout::Json => Key::Json(names),
            Layout::Lines => Key::TypedFields(names),
        }
    }

    pub fn job(self, names: Vec<String>) -> Job {
        let job = Job::new().key(self.key(names));
        if self == Layout::Lines { job.delimiter('|') } else { job }
    }

    pub fn heading(self, names: &[impl AsRef<str>]) -> String {
        let names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
        if let Layout::Table(_) = self { self.record(&names, &names) } else { String::new() }
    }

    pub fn record(self, names: &[impl AsRef<str>], texts: &[impl AsRef<str>]) -> String {
        let part = |(name, text): (&str, &str)| match self {
            Layout::Table(separator) if text.contains([separator, '"']) => {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
            Layout::Json => format!("\"{name}\":{}", serde_json::Value::from(text)),
            _ => text.into(),
        };
        let parts = names.iter().map(AsRef::as_ref).zip(texts.iter().map(AsRef::as_ref));
        let parts: Vec<_> = parts.map(part).collect();
        match self {
            Layout::Table(separator) => parts.join(&separator.to_string()) + "\n",
            Layout::Json => format!("{{{}}}\n", parts.join(",")),
            Layout::Lines => parts.join("|") + "\n",
        }
    }

    pub fn text<'a>(self, orders: impl IntoIterator<Item = &'a Order>) -> String {
        let records = orders.into_iter().map(|order| self.record(&PARTS, &order.texts));
        [self.heading(&PARTS)].into_iter().chain(records).collect()
    }
}

/// Expects `expected` under a setup at random. `heading` starts each of a cluster's parts.
#[track_caller]
pub fn expect(
    rng: &mut Rng,
    (job, command): (&Job, Command),
    texts: &[String],
    heading: &str,
    expected: &str,
) -> Stats {
    let document = |text: &String| Document {
        bytes: text.clone().into(),
        heading: heading.into(),
        records: Vec::new(),
    };
    let case = Case::new(job.clone(), Rules::default(), texts.iter().map(document).collect());
    let setup = Setup::any(rng, case.bytes());
    let (output, stats) = case.succeed(command, &setup);
    assert_same(&output, expected.as_bytes(), &format!("{command:?}\n{job:?}\n{setup:?}"));
    stats
}
