//! The rows and cells of tables, as programs and people write them.

use crate::harness::{Dir, run};

#[test]
fn spaces_may_surround_a_quoted_cell() {
    let text = "id, name, note\n1, \"Lee, Al\"\n2, \"Lee, Bo\"\n";
    run("uniq --column name", text).gives(text);
    run("count --column b", "a;b\n \"x;y\"  ; \"z\" \r\n").gives("1\tz\n");
    run("count --column a", "a,b,c\n1, \"x,1\n2,y\",2\n").gives("1\t1\n1\t2\n");
    run("count --column b", "a, b\n1, \"x\ny\"\n").gives("1\tx\\ny\n");
    run("count --column b", "a,b\n1, \"open\n2, 5\" x\n").gives("1\t \"open\n1\t 5\" x\n");
}

#[test]
fn a_space_after_every_separator_belongs_to_it() {
    run("count --column city", "id, city\n1, Oslo\n2, \"Oslo\"\n3,Oslo\n").gives("3\tOslo\n");
    run("count --csv --no-header -f 2", "1, Oslo\n2, Oslo\n").gives("2\tOslo\n");
    run("count --column city", "id,city\n1, Oslo\n2,Oslo\n").gives("1\t Oslo\n1\tOslo\n");
}

#[test]
fn lines_may_end_in_two_crs() {
    let text = "id,city\r\r\n1,Oslo\r\r\n2,\"Oslo\"\r\r\n";
    run("count --column city", text).gives("2\tOslo\n");
    run("count -d , -f 2", "1,Oslo\r\r\n2,Oslo\n").gives("2\tOslo\n");
    run("count", "a\r\r\na\r\na\n").gives("3\ta\n");
    run("sort", "b\r\r\na\r\r\r\nb\r\na\n").gives("a\r\r\r\na\nb\r\r\nb\r\n");
    run("sort -u", "b\r\r\na\r\r\nb\r\r\n").gives("a\r\r\nb\r\r\n");
    run("count --raw", "a\r\r\n").gives("1\ta\r\r\n");
}

#[test]
fn a_byte_order_mark_may_start_a_later_line() {
    let (text, joined) =
        ("\u{feff}a\nb\n\u{feff}a\n\u{feff}\u{feff}c\u{feff}\n\u{feff}", &["joined"]);
    run("count", text).says(joined).gives("2\ta\n1\tb\n1\tc\u{feff}\n");
    run("uniq", text).says(joined).gives("\u{feff}a\nb\nc\u{feff}\n");
    run("count --json k", "{\"k\":1}\n\u{feff}{\"k\":1}\n").says(joined).gives("2\t1\n");
    run("count --csv --no-header -f 1", "a,1\n\u{feff}\"a\",2\n").gives("2\ta\n");
    run("count --raw", "a\n\u{feff}a\n").gives("1\ta\n1\t\u{feff}a\n");
}

#[test]
fn cells_are_numbered_with_or_without_a_header() {
    let rows = "1,\"Lee, Al\"\n2,\"Lee, Bo\"\n";
    run("uniq --csv --no-header --field 2", rows).gives(rows);
    run("count --csv -f -1 --weight 1", format!("n,name\n{rows}"))
        .gives("2\tLee, Bo\n1\tLee, Al\n");
    run("count --csv --no-header -f -1", "a;b\nc;d;e\nf;g\n").gives("1\tb\n1\te\n1\tg\n");
    run("count --csv -f 3", rows).fails(&["no record has field 3"]);
    run("count --csv --no-header -f 2", "1,5;2\n3,5;4\n").fails(&["','", "';'", "--delimiter"]);
    let gff = "##gff-version 3\n".repeat(40) + "c\t.\tgene, x\nc\t.\tgene\n";
    run("top -n 1 --csv --no-header -f 2", gff).says(&["no key"]).gives("2\t.\n");
    run("count --csv --no-header -f 1", "Title\nname;sum\nA;12,50\nB;3,00\n")
        .fails(&["--delimiter"]);
    let long = format!("a,{}\n", "x".repeat(100_000)).repeat(2);
    run("count --csv --no-header -f 1 -m 16M", long).gives("2\ta\n");
    run("count --csv --no-header -f 2", "a,b\tc\n").gives("1\tc\n");
}

#[test]
fn a_whole_row_is_the_key_of_its_cells() {
    let text = "id,note\n2,\"two\nlines\"\n1,Oslo\n\"1\",\"Oslo\"\n3\n3,\n";
    run("uniq --csv", text).gives("id,note\n2,\"two\nlines\"\n1,Oslo\n3\n");
    run("sort -u --csv", text).gives("id,note\n1,Oslo\n2,\"two\nlines\"\n3\n");
    run("dups --csv", text).gives("2\t1\tOslo\n2\t3\t\n");
    run("dups --csv --format csv", text).gives("count,id,note\n2,1,Oslo\n2,3,\n");
    run("top -n 1 --csv --format jsonl", text).gives("{\"count\":2,\"key\":[\"1\",\"Oslo\"]}\n");
    let dir = Dir::with("a", text).and("b", "id;note\n1;Oslo\n");
    dir.sh("hashfold intersect --csv a b").gives("id,note\n1,Oslo\n");
    dir.write("b", "note,id\nOslo,1\n");
    dir.sh("hashfold diff --csv a b").fails(&["b: ", "another order", "--column"]);
}

#[test]
fn a_table_that_is_read_as_lines_gets_a_notice() {
    let quoted = "1,\"Lee, Al\"\n2,\"Lee, Bo\"\n";
    run("uniq --delimiter , --field 2", quoted)
        .says(&["--csv --no-header"])
        .gives("1,\"Lee, Al\"\n");
    run("count -d , -f 1", quoted.replace(",\"", ", \"")).says(&["--csv"]).gives("1\t1\n1\t2\n");
    Dir::with("a.json", "[\n{\n}\n]\n")
        .sh("hashfold uniq a.json >/dev/null")
        .says(&["--json"])
        .gives("");
    run("count -d ' ' -f 2", "a \"b c\"\n").gives("1\t\"b\n");

    let dir = Dir::with("a.csv", "k,v\nb,\"two\nlines\"\n").and("plain.csv", "k,v\na,\"1\"\n");
    for command in
        ["sort a.csv", "uniq a.csv", "count a.csv", "sort plain.csv", "diff plain.csv a.csv"]
    {
        let _ = dir.sh(&format!("hashfold {command}")).says(&[".csv", "--csv"]).bytes();
        let _ = dir.sh(&format!("hashfold {command} --raw")).bytes();
    }
    dir.sh("hashfold uniq plain.csv").gives(dir.read("plain.csv"));
}

#[test]
fn rows_may_end_in_a_separator() {
    let text = "Type,Payee\nDEBIT,\"TEA\",\nDEBIT,\"RENT\",\n";
    run("count --column Type", text).gives("2\tDEBIT\n");
    run("uniq --column Payee", text).gives(text);
    run("count --csv", text.replace(",\n", ",,,\r\n")).gives("1\tDEBIT\tRENT\n1\tDEBIT\tTEA\n");
    run("count --column Payee", format!("{text}DEBIT,A,B\n")).fails(&["f:4:", "3 cells"]);

    // Here the blank may have been pushed along by a comma that should have been quoted.
    let pushed = "id,name,note\n1,Lee, Al,\n2,Bo,x\n";
    run("count --column name", pushed).fails(&["f:2:", "4 cells"]);
    run("count --column id", pushed).gives("1\t1\n1\t2\n");
}

#[test]
fn an_escape_character_is_asked_for_and_then_read() {
    let text = "id,item\n1,\"24\\\" screen\"\n";
    run("count --column item", text).never_advises_skipping().fails(&["f:2:", r"--escape '\'"]);
    run(r"count --column item --escape '\'", text).gives("1\t24\" screen\n");
    for (row, key) in [
        (r#"1,"a\",b""#, r#"a",b"#),
        (r#"1,"say \"hi\"""#, r#"say "hi""#),
        (r#"1,"C:\\""#, r"C:\\"),
        (r"1,\\host\dir", r"\\\\host\\dir"),
        (r"1,Lee\, Al", "Lee, Al"),
        ("1,\"two\\\nlines\"", r"two\nlines"),
        (r#"1,"a""b""#, r#"a"b"#),
    ] {
        let text = format!("id,item\n{row}\n");
        run(r"count --column item --escape '\'", &text).gives(format!("1\t{key}\n"));
        run(r"uniq --column item --escape '\'", &text).gives(&text);
    }
    let mysql = "id\titem\n1\ta\\\tb\\\nc\\\\\n2\t\\N\n3\t\\\\N\n";
    run(r"count --column item --escape '\' --null '\N'", mysql)
        .gives("1\t\n1\t\\\\N\n1\ta\\tb\\nc\\\\\n");
    run(r"count --column b --escape '\'", "a\tb\n1\tx\\ty\n2\tx\\\\ty\n")
        .gives("1\tx\\\\ty\n1\tx\\ty\n");
    run(r"count --column c --escape '\'", "a,b,c\n1,C:\\,x\n").fails(&["f:2:", "--escape"]);
}

#[test]
fn a_doubtful_quote_in_tsv_is_refused_with_both_readings() {
    for rows in ["1\t\"open\n2\tshut\"\n", "1\t\"open\n\n2\n3\tshut\"\n", "\"open\tshut\"\n"] {
        for flags in ["", "--skip-bad"] {
            run(&format!("count --column city {flags}"), format!("id\tcity\n0\tOslo\n{rows}"))
                .fails(&["f:3:", "--escape '\"'", "--field"]);
        }
    }
    run("count --column city", "id\tcity\n1\t\"two\nlines\"\n").gives("1\ttwo\\nlines\n");
    let text = "id\tcity\n1\t\"open\n2\tshut\"\n";
    run("count --column city --escape '\"'", text).gives("1\topen\\n2\\tshut\n");
    run(r"count --field 2 --delimiter '\t'", text).gives("1\t\"open\n1\tcity\n1\tshut\"\n");
}

#[test]
fn a_null_is_empty() {
    let text = "id\temail\n1\t\\N\n2\t\\N\n3\tNA\n4\tNA\n5\t\\n\n";
    run(r"uniq --column email --null '\N' --null NA", text).says(&["4 records"]).gives(text);
    run(r"count -i --column email --null '\N'", text).gives("2\t\n2\tna\n1\t\\\\n\n");
    run("count --json k --null NA --skip-empty", "{\"k\":\"NA\"}\n{\"k\":1}\n").gives("1\t1\n");
    run("count -f 1 --weight 2 --null -1", "a -1\na 2\n").gives("2\ta\n");
}

#[test]
fn options_for_tables_need_one() {
    for (flags, named) in [
        ("--no-header", "--csv"),
        ("--csv --no-header --column a", "--field"),
        ("--csv --no-header --header-line 2", "--header-line"),
        ("--header-line 2", "--csv"),
        ("--csv --header-line 0", "--no-header"),
        (r"--escape '\'", "--csv"),
        ("--csv --escape ,", "--escape"),
        ("--csv --json a", "--json"),
    ] {
        run(&format!("count {flags}"), "a\n").misused(&[named]);
    }
}
