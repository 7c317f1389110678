//! What a terminal is shown: the chart, escaped keys and the progress line.

use std::fs::File;
use std::{io, thread};

use console::{measure_text_width, strip_ansi_codes};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, OutputModes, Winsize};

use crate::harness::Dir;

/// Runs a script with its output and errors on a terminal, and returns all that it wrote there.
/// The script can follow that in the file `screen`.
#[track_caller]
fn on_terminal(dir: &Dir, columns: u16, script: &str) -> String {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
    let name = pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(&name, flags, Mode::empty()).unwrap();
    let size = Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    termios::tcsetwinsize(&terminal, size).unwrap();
    let mut modes = termios::tcgetattr(&terminal).unwrap();
    modes.output_modes -= OutputModes::OPOST;
    termios::tcsetattr(&terminal, OptionalActions::Now, &modes).unwrap();

    let mut screen = File::create(dir.path("screen")).unwrap();
    // Reading ends with an error once the terminal's last user has closed it.
    let copying = thread::spawn(move || drop(io::copy(&mut File::from(master), &mut screen)));
    let outcome = dir.sh(&format!("exec >{name} 2>&1; {script}"));
    drop(terminal);
    copying.join().unwrap();
    let screen = String::from_utf8(dir.read("screen")).unwrap();
    outcome.check(outcome.status == Some(0), &format!("success; the screen has {screen:?}"));
    screen
}

#[test]
fn only_top_draws_a_chart_unasked() {
    let dir = Dir::with("f", "tea\ntea\nmilk\n");
    let chart = on_terminal(&dir, 27, "hashfold top f");
    assert_eq!(strip_ansi_codes(&chart), "2  66.7% ██████ tea\n1  33.3% ███    milk\n");
    for script in ["hashfold count f", "hashfold top --format tsv f", "hashfold top f | cat"] {
        assert_eq!(on_terminal(&dir, 80, script), "2\ttea\n1\tmilk\n");
    }
    assert_eq!(on_terminal(&dir, 80, "hashfold top f -o g; cat g"), "2\ttea\n1\tmilk\n");
}

#[test]
fn the_chart_fits_the_terminal() {
    let keys = ["茶".repeat(200), "e\u{301}".repeat(200), "🍵x".repeat(200), "\x01".repeat(200)];
    let dir = Dir::with("f", keys.join("\n"));
    for columns in [12, 20, 41, 80, 150] {
        for script in ["hashfold top f", "hashfold top f -o /dev/stderr >/dev/null"] {
            let chart = on_terminal(&dir, columns, script);
            let fits = |row: &str| usize::from(columns).checked_sub(measure_text_width(row));
            let all_fit =
                chart.lines().all(|row| matches!(fits(row), Some(0 | 1)) && row.ends_with('…'));
            assert!(all_fit && chart.lines().count() == 4, "{columns} columns:\n{chart}");
        }
    }
}

#[test]
fn colour_can_be_turned_off() {
    let dir = Dir::with("f", "tea\n");
    for (setting, has_colour) in
        [("", true), ("NO_COLOR=", true), ("NO_COLOR=1", false), ("TERM=dumb", false)]
    {
        for command in ["top f", "--help"] {
            let screen = on_terminal(&dir, 80, &format!("{setting} hashfold {command}"));
            assert_eq!(screen.contains('\x1b'), has_colour, "{setting} {command}");
        }
    }
}

#[test]
fn control_characters_are_shown_escaped() {
    let dir = Dir::with("f", b"a\x1b[2J\x07\r\xc2\x9b\xff\n".repeat(2));
    let ranks = ["count", "top", "dups --locate", "count --format csv", "count --format uniq"];
    for command in ranks.iter().chain(&["uniq", "sort", "sort -o /dev/stdout"]) {
        let screen = on_terminal(&dir, 80, &format!("NO_COLOR=1 hashfold {command} f"));
        assert!(screen.contains(r"a\x1b[2J\x07\r\u{9b}\xff"), "{command}: {screen:?}");
    }
}

#[test]
fn progress_fits_and_is_cleared_before_the_result() {
    let input = "echo tea; until grep -q reading screen; do sleep 0.1; done";
    for (setting, columns) in [("", 80), ("NO_COLOR=1", 15)] {
        let screen =
            on_terminal(&Dir::new(), columns, &format!("({input}) | {setting} hashfold count"));
        let (progress, result) = screen.rsplit_once("\r\x1b[2K").expect("the line is cleared");
        assert_eq!(result, "1\ttea\n");
        assert!(progress.split('\r').all(|line| measure_text_width(line) < columns.into()));
    }
}

#[test]
fn progress_is_only_for_a_terminal_that_wants_it() {
    let script = "slow() { sleep 1.5; echo tea; }
        slow | hashfold uniq -q & slow | TERM=dumb hashfold uniq & slow | hashfold uniq 2>log
        wait; cat log";
    assert_eq!(on_terminal(&Dir::new(), 80, script), "tea\n".repeat(3));
}
