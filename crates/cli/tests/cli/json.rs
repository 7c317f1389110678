//! JSON that is not one strict value to a line.

use crate::harness::{Dir, run};

const ARRAY: &str = "[\n{\"id\":\"Q1\"},\n{\"id\":\"Q2\"},\n{\"id\":\"P1\"}\n]\n";

#[test]
fn an_array_is_read_and_written_again() {
    Dir::with("f", ARRAY).sh("hashfold uniq --json id -o f f && cat f").gives(ARRAY);
    run("sort --json id", ARRAY)
        .gives("[\n{\"id\":\"P1\"},\n{\"id\":\"Q1\"},\n{\"id\":\"Q2\"}\n]\n");
    run("uniq --json id", r#"[{"id":1},{"id":1}, {"id":"],["}]"#)
        .gives("[{\"id\":1}, {\"id\":\"],[\"}]\n");
    let windows = format!("\u{feff}{}", ARRAY.replace('\n', "\r\n"));
    run("uniq --json id", &windows).gives(&windows);
    run("uniq --json id", " [ ]").gives("[]\n");
    run("uniq --once --json id", ARRAY.repeat(2)).gives("[]\n");
    run("dups --locate --json id", "[{\"id\":1},{\"id\":1},\n\n {\"id\":1}]")
        .gives("f:1\t1\nf:1\t1\nf:3\t1\n");
}

#[test]
fn arrays_and_lines_compare_but_do_not_mix() {
    let dir = Dir::with("array", ARRAY).and("lines", "{\"id\":\"Q2\"}\n").and("empty", "");
    dir.sh("hashfold intersect --json id array lines").gives("[\n{\"id\":\"Q2\"}\n]\n");
    dir.sh("hashfold intersect --json id lines array").gives("{\"id\":\"Q2\"}\n");
    dir.sh("hashfold uniq --json id empty array empty array").gives(ARRAY);
    dir.sh("hashfold uniq --json id array lines -o out").fails(&["lines", "array", "mixed"]);
    dir.sh("hashfold sort --json id lines array").fails(&["mixed"]);
}

#[test]
fn lines_may_be_arrays() {
    run("uniq --json 0", "[1,2]\n[1,3]\n").gives("[1,2]\n");
    run("count --json id", "[]\n{\"id\":1}\n").says(&["no key"]).gives("1\t1\n");
    run("count --json id", "[null,{\"id\":1}]\n").says(&["no key"]).gives("1\t1\n");
    run("count --json 0.k", "[{\"k\":1}]\n").gives("1\t1\n");
    run("count --json 0", "[\n[1,2],\n[1,3]\n]\n").gives("2\t1\n");
}

#[test]
fn a_broken_array_is_never_read_in_part() {
    for cut in [
        "[\n{\"id\":1},\n{\"id\":2},",
        "[\n{\"id\":1},\n{\"id\":2}\n",
        "[\n{\"id\":1},\n{\"id\":[2},\n{\"id\":3}\n]\n",
    ] {
        run("count --json id --skip-bad", cut).fails(&["f:3:", "does not close"]);
    }
    run("count --json id", format!("{ARRAY}{{\"id\":1}}\n")).fails(&["f:5:", "more follows"]);
    let bad = ARRAY.replace("\"Q2\"", "Q2");
    run("count --json id", &bad).fails(&["f:3:", "not JSON"]);
    run("count --json id --skip-bad", &bad).says(&["1 malformed"]).gives("1\tP1\n1\tQ1\n");
}

#[test]
fn a_value_may_take_several_lines() {
    let pretty = |id| {
        format!("{{\n  \"id\": {id},\n  \"tags\": [\n    {{\n      \"id\": 9\n    }}\n  ]\n}}\n")
    };
    let text = [pretty(2), "{\"id\":1}\n".into(), pretty(2), "{\"id\"\n:\n3\n}".into()].concat();
    run("count --json id", &text).gives("2\t2\n1\t1\n1\t3\n");
    run("dups --locate --json id", &text).gives("f:1\t2\nf:10\t2\n");
    run("sort -u --json id", &text)
        .gives(format!("{{\"id\":1}}\n{}{{\"id\"\n:\n3\n}}\n", pretty(2)));

    let broken =
        [pretty(1), pretty(2).replace("2,", "2"), pretty(3).replace("]", ""), pretty(4)].concat();
    run("count --json id", &broken).fails(&["f:9:", "line 3"]);
    run("count --json id --skip-bad", &broken).says(&["2 malformed"]).gives("1\t1\n1\t4\n");
}

#[test]
fn a_line_that_is_cut_short_takes_no_other_with_it() {
    for cut in ["{\"id\":", "{\"id\":1,", "{", "{\"id\":[", "{\"id\":\"a"] {
        let text = format!("{{\"id\":1}}\n{cut}\n{{\"id\":2}}\n{{\"id\":3}}\n");
        run("count --json id --skip-bad", text).says(&["1 malformed"]).gives("1\t1\n1\t2\n1\t3\n");
    }
}

#[test]
fn values_that_cannot_be_read_are_not_called_broken() {
    for text in ["{\"id\":1}{\"id\":2}\n", "{\"id\":1},\n{\"id\":2}\n"] {
        run("count --json id", text).never_advises_skipping().fails(&["f:1:", "line of its own"]);
    }
    let deep = format!("{{\"id\":1,\"a\":{}{}}}\n", "[".repeat(300), "]".repeat(300));
    run("count --json id", deep).never_advises_skipping().fails(&["limit"]);
}

#[test]
fn pythons_numbers_are_values() {
    let text = "{\"u\":\"a\",\"loss\":NaN}\n{\"u\":\"a\",\"loss\":-Infinity}\n{\"u\":\"b\",\"loss\":[Infinity]}\n";
    run("count --json u", text).gives("2\ta\n1\tb\n");
    run("count --json loss", text).gives("1\t-Infinity\n1\tNaN\n1\t[Infinity]\n");
    run("count --json u", "{\"u\":NaNs}\n").fails(&["not JSON"]);
}

#[test]
fn a_late_value_of_several_lines_is_never_read_in_pieces() {
    let dir = Dir::with("f", "{\"id\":1}\n".repeat(3000) + "{\"id\":2,\"x\":[\n{\"id\":7}\n]}\n");
    for flags in ["", "--skip-bad"] {
        dir.sh(&format!("hashfold count --json id {flags} f"))
            .never_advises_skipping()
            .fails(&["pipe the file in"]);
    }
    dir.sh("cat f | hashfold count --json id").gives("3000\t1\n1\t2\n");
}
