//! Keys from the columns of CSV and TSV files.

use bstr::ByteSlice;
use fastrand::Rng;
use hashfold::{Job, Key};

use crate::check::{Case, fails, writes};
use crate::keys::any_rules;
use crate::model::*;
use crate::setup::{MIB, Setup, Source};
use crate::texts::*;

const NAMES: [&str; 3] = ["id", "Name", "e mail"];

fn job(names: &[&str]) -> Job {
    Job::new().key(Key::Columns(names.iter().map(|name| name.to_string()).collect()))
}

fn any_cell(rng: &mut Rng) -> Vec<u8> {
    jumble(rng, &["a", "a", "B", " ", ",", ";", "\t", "|", "\"", "\n", "\r\n", "\\", "é"], 3)
}

/// How a program writes its tables.
#[derive(Clone, Copy)]
struct Style {
    separator: u8,
    /// What precedes a quote within quotes.
    escape: char,
    has_header: bool,
}

impl Style {
    fn any(rng: &mut Rng) -> Style {
        let (separator, escape) = (pick(rng, b",,;\t|"), pick(rng, &['"', '"', '\\']));
        Style { separator, escape, has_header: rng.u8(..4) > 0 }
    }

    fn job(self, picked: &[usize]) -> Job {
        let job = match self.has_header {
            true => job(&picked.iter().map(|&column| NAMES[column]).collect::<Vec<_>>()),
            false => {
                let numbers = Key::Fields(picked.iter().map(|&column| column as i32 + 1).collect());
                Job::new().csv(true).no_header(true).delimiter(self.separator.into()).key(numbers)
            }
        };
        // In TSV, quotes may be text unless they are known to be meant.
        if self.separator == b'\t' || self.escape != '"' { job.escape(self.escape) } else { job }
    }

    fn encode(self, rng: &mut Rng, cell: &[u8]) -> Vec<u8> {
        let special = [self.separator, b'"', b'\n', self.escape as u8];
        if cell.find_byteset(special).is_none() && !cell.trim().is_empty() && rng.u8(..4) > 0 {
            return cell.to_vec();
        }
        let cell = if self.escape == '"' { cell.to_vec() } else { cell.replace("\\", "\\\\") };
        let space = &b" "[..usize::from(rng.u8(..7) == 0 && !cell.contains(&b'\n'))];
        [space, b"\"", &cell.replace("\"", format!("{}\"", self.escape)), b"\"", space].concat()
    }
}

fn table(rng: &mut Rng, style: Style, picked: &[usize], rows: usize) -> Document {
    let (end, separator) = (pick(rng, &[&b"\n"[..], b"\n", b"\r\n", b"\r\r\n"]), style.separator);
    let above = pick(rng, &[&b""[..], b"", BOM, b"Sales in May\n\n", b"\"Two\nlines\"\n"]);
    let header =
        [&NAMES.map(|name| style.encode(rng, name.as_bytes())).join(&separator), end].concat();
    let heading = if style.has_header { [above, &header].concat() } else { Vec::new() };
    let trailing = &[separator][..usize::from(rng.u8(..5) == 0)];
    let (mut bytes, mut records) = (heading.clone(), Vec::new());
    let mut line = heading.find_iter("\n").count() + 1;
    for index in 0..rows {
        let filler = match rng.u8(..30) {
            0..3 => [&[separator; 2][..rng.usize(..=2)], end].concat(),
            3 if style.has_header && index > 0 && above.len() <= BOM.len() => {
                [pick(rng, &[&b""[..], BOM]), &header].concat()
            }
            _ => Vec::new(),
        };
        line += usize::from(!filler.is_empty());
        bytes.extend(filler);
        let width = if index > 0 && rng.u8(..10) == 0 { rng.usize(1..3) } else { 3 };
        let cells: Vec<_> = (0..width).map(|_| any_cell(rng)).collect();
        let row: Vec<_> = cells.iter().map(|cell| style.encode(rng, cell)).collect();
        let row = [&row.join(&separator)[..], if width == 3 { trailing } else { b"" }].concat();
        let is_ended = index + 1 < rows || rng.bool();
        bytes.extend([&row[..], if is_ended { end } else { b"" }].concat());
        let parts =
            filled(picked.iter().map(|&column| cells.get(column).cloned()).collect(), |_| true);
        let written = [&row[..], if is_ended { end } else { b"\n" }].concat();
        records.push(Record { bytes: written, line, parts, weight: 1 });
        line += row.find_iter("\n").count() + 1;
    }
    Document { bytes, heading, records }
}

#[test]
fn tables_match_the_model() {
    for_seeds(0..40, |rng| {
        let style = Style::any(rng);
        let picked: Vec<_> = (0..rng.usize(1..=2)).map(|_| rng.usize(..3)).collect();
        let mut document = || {
            let rows = pick(rng, &[0, 3, 3, 40, 40, 1500]);
            table(rng, style, &picked, rows)
        };
        let documents = vec![document(), document()];
        let rules = Rules { named: true, blank_is_missing: true, ..any_rules(rng) };
        let case = Case::new(style.job(&picked), rules, documents);
        for command in commands(2) {
            case.check(command, &Setup::any(rng, case.bytes()).without_keys());
        }
    });
}

#[test]
fn the_header_is_found_below_titles_and_in_any_case() {
    let stats = writes(&job(&["k"]), COUNT, &["Report\n\nn; K \n1;v\n2;v\n"], "2\tv\n");
    assert!(stats.notices[0].contains("the header is on line 3"), "{:?}", stats.notices);
    writes(&job(&["k"]), COUNT, &["K,k\n1,2\n"], "1\t2\n");
    writes(&job(&["k"]), COUNT, &["sep=:\nn:k\n1:a,b\n"], "1\ta,b\n");
    writes(&job(&["k"]).delimiter(':'), COUNT, &["n:k\n1:a,b\n"], "1\ta,b\n");
    writes(&job(&["k"]), COUNT, &["title\n".repeat(19) + "k\nv\n"], "1\tv\n");
    fails(&job(&["k"]), COUNT, &["title\n".repeat(20) + "k\nv\n"], "there is no column 'k'");
    fails(&job(&["k"]), COUNT, &["a,b\n1,2\n"], "the columns are 'a', 'b'");
}

#[test]
fn each_file_has_its_own_header() {
    let texts = ["k,n\nv,1\n", "", "n;k\n2;v\n"];
    writes(&job(&["k"]).weight("n"), COUNT, &texts, "3\tv\n");
    for command in [&UNIQS[..], &SORTS].concat() {
        fails(&job(&["k"]), command, &texts, "cannot be mixed");
    }
    writes(&job(&["k"]), SET_OPERATIONS[0], &["k,n\nv,1\nw,2\n", texts[2]], "k,n\nv,1\n");
    writes(&job(&["k"]), UNIQ, &["", "k\nv\n", "K\r\nw\r\n"], "k\nv\nw\r\n");
}

#[test]
fn a_stray_quote_in_tsv_swallows_no_rows() {
    let text = "k\tn\n5\" disk\t1\n\"open\t2\nv\t3\n\"a\" b\t4\nv\t5\n";
    writes(&job(&["k"]), COUNT, &[text], "2\tv\n1\t\"a\" b\n1\t\"open\n1\t5\" disk\n");
    let far = format!("k\tn\n\"open\t1\n{}12\"\t1\n", "v\t1\n".repeat(3000));
    writes(&job(&["k"]), COUNT, &[far], "3000\tv\n1\t\"open\n1\t12\"\n");
}

#[test]
fn a_malformed_row_is_named_or_skipped() {
    for (row, problem) in [("1,2,3", "this row has 3 cells"), ("\"a\"b,2", "a quote opens")] {
        let text = format!("k,n\n\"x\ny\",1\n\n{row}\nv,1\n");
        fails(&job(&["k"]), COUNT, &[&text], &format!("in0:5: {problem}"));
        let stats = writes(&job(&["k"]).skip_bad(true), UNIQ, &[&text], "k,n\n\"x\ny\",1\nv,1\n");
        assert_eq!(stats.notices, ["1 malformed record was skipped"]);
    }
    fails(&job(&["k"]), COUNT, &["k,n\nv,1\n\"open,1\nv,1\n"], "in0:3: a quote opens");
}

#[test]
fn jumbled_tables_read_the_same_at_every_block_size() {
    for_seeds(100..130, |rng| {
        let separator = pick(rng, &[",", "\t"]);
        let pieces = ["a", "b", "\"", "\"", "\n", "\n", "\r\n", separator, separator];
        let text =
            [format!("k{separator}n\nv{separator}1\n").as_bytes(), &jumble(rng, &pieces, 90)]
                .concat();
        let job = job(&["k"]).skip_bad(true);
        let command = pick(rng, &[COUNT, UNIQ, UNIQS[1], SORT]);
        let whole = Setup::plain(MIB, Source::File);
        match Case::opaque(&job, &[&text]).run(command, &whole) {
            Ok((expected, _)) => drop(writes(&job, command, &[text], expected)),
            Err(error) => {
                fails(&job, command, &[text], error.to_string().split_once("in0").unwrap().1)
            }
        }
    });
}
