//! The flags for types, filters and the best record.

use crate::harness::{Dir, run};

#[test]
fn a_list_of_fields_takes_types() {
    run("sort --field 2:num:desc,1", "b 9\na 9\nc 10\n").gives("c 10\na 9\nb 9\n");
    run("sort --field 1-2:num", "1 10\n1 9\n").gives("1 9\n1 10\n");
    run("sort --delimiter '|' --field '2,1:time=%b %d, %Y'", "May 1, 2024|a\nApr 2, 2024|a\n")
        .gives("Apr 2, 2024|a\nMay 1, 2024|a\n");
    run("count --order key --format csv -f 1:num,2", "10 a\n9 b\n")
        .gives("count,field 1,field 2\n1,9,b\n1,10,a\n");
    run("sort --field 1:number", "1\n").misused(&["'1:number'", "num, size"]);
}

#[test]
fn messages_name_flags() {
    run("sort --column n:num", "k;n\na;1,5\n").fails(&["f:2: '1,5'", "--decimal-comma"]);
    run("sort --column n:num --decimal-comma", "k;n\na;10\nb;1,5\n").gives("k;n\nb;1,5\na;10\n");
    run("sort --delimiter , --field 2:num", "k,n\na,1\n").fails(&["f:1: 'n'", "--csv"]);
    run("sort --column n:int", "k,n\na,1\n").fails(&["'n:int'", "num, size"]);
    run("count --where status", "a\n").misused(&["--where", "'status>=500'"]);
    run("count --grep a --grep b", "a\n").misused(&["--grep", "|"]);
    run("uniq --keep max", "a\n").misused(&["max:X"]);
}

#[test]
fn a_record_that_does_not_fit_can_be_set_aside() {
    let dir = Dir::with("f", "a 1\na x\na 2\n");
    dir.sh("hashfold uniq --field 1 --keep max:2 --rejects r f")
        .says(&["1 malformed"])
        .gives("a 2\n");
    assert!(dir.read("r").starts_with(b"f:2\t'x' in part 2 is not a number or a time"));
}

#[test]
fn jobs_with_types_and_filters_fit_16m() {
    let dir = Dir::new();
    dir.sh("seq 700000 | awk '{ print $1 % 500000, ($1 * 7919) % 1000003 / 100, \"some-more-text\" }' >f").gives("");
    for job in [
        "sort --field 2:num:desc f",
        "sort -k2,2g f",
        "sort -c -k3 -s f",
        "uniq --field 1 --keep max:2 f",
        "uniq --field 1 --keep min:3:text f",
        r"count --field 1:num --regex '\d+' --order key --grep 'e-\w+' --vgrep z --where '3~m' f",
        "join --field 1 f f",
        "join --left --field 1 --other-field 2 f - <f",
    ] {
        for threads in [2, 64] {
            dir.within(16, &format!("hashfold {job} -m 16M -j {threads} >/dev/null")).gives("");
        }
    }
}
