//! Names that are URLs. `python/tests` has those that need S3.

use crate::harness::Dir;
use crate::stages::planned;

const TRIPLE: &str = "<urn:s> <urn:p> <urn:o> .\n";

fn files() -> Dir {
    Dir::with("a b", "x\nx\n").and("g.nt", TRIPLE)
}

/// Each place where a name can stand, with URL for it. All but the first five take `s3://`.
const PLACES: [&str; 11] = [
    "count -o URL g.nt",
    "count --temp-dir URL g.nt",
    "tdbload --jena 6.2 --loc URL g.nt",
    "stage plan --work W -- tdbload --jena 6.2 --loc URL g.nt",
    "man URL",
    "count URL",
    "tdbload --jena 6.2 --loc DB --syntax nt URL",
    "stage plan --work W -- count -o OUT URL",
    "stage plan --work W --unshared -- count -o OUT URL",
    "stage plan --work W -- count -o URL g.nt",
    "stage plan --work URL -- count -o OUT g.nt",
];

#[test]
fn an_unsupported_scheme_is_named() {
    let dir = files();
    let refused = |places: &[&str], url: &str, words: &str| {
        for place in places {
            dir.sh(&format!("hashfold {}", place.replace("URL", url))).fails(&[url, words]);
        }
    };
    refused(&PLACES, "hdfs://head:8020/a", "scheme hdfs:// is not supported");
    refused(&PLACES, "gs://bucket/a", "scheme gs:// is not supported");
    refused(&PLACES, "https://127.0.0.1/a", "scheme https:// is not supported");
    refused(&PLACES, "dbfs:/a", "scheme dbfs:// is not supported");
    refused(&PLACES, "file://host/a", "three slashes");
    refused(&PLACES, "s3:/bucket/a", "s3://BUCKET/KEY");
    refused(&PLACES[..5], "s3://bucket/a", "not supported here");
    refused(&PLACES[..5], "s3a://bucket/a", "not supported here");
    dir.sh("ls -A").gives("a b\ng.nt\ntmp\n");
}

#[test]
fn a_file_url_is_its_path() {
    let dir = files();
    for start in ["file://$PWD", "file:$PWD", "FILE://localhost$PWD"] {
        let count = format!("count -T {start}/tmp {start}/a%20b");
        dir.sh(&format!("hashfold {count} -o {start}/out && cat out && rm out")).gives("2\tx\n");
        let job = planned("", &format!("{count} -o {start}/OUT")) + "tasks; cat OUT/part-*";
        dir.sh(&job.replace("--work W", &format!("--work {start}/W"))).gives("2\tx\n");
        let load = format!("tdbload --jena 6.2 --loc {start}/OUT {start}/g.nt");
        dir.sh(&format!("rm -r OUT; hashfold {load}; ls OUT")).gives("Data-0001\n");
        dir.database_holds("OUT", TRIPLE);
        dir.sh(&(planned("", &load) + "tasks; ls OUT")).gives("Data-0001\n");
        dir.database_holds("OUT", TRIPLE);
    }
}

#[test]
fn a_folder_whose_name_ends_in_a_colon_can_be_reached() {
    let dir = files();
    dir.sh("for name in gs: s3: file:; do mkdir $name; cp 'a b' $name/a; done").gives("");
    let inputs = "gs://a ./gs://a ./s3://a ./file:///a";
    dir.sh(&format!("hashfold count -o gs://out {inputs}; cat gs:/out")).gives("8\tx\n");
    let job = planned("", &format!("count -o ./s3://OUT {inputs}")) + "tasks; cat s3:/OUT/part-*";
    dir.sh(&job).gives("8\tx\n");
}

#[test]
fn an_input_that_is_open_for_writing_is_not_replaced_under_its_url() {
    let dir = Dir::with("f", "x\nx\n");
    dir.sh("exec 7>>f; hashfold uniq -o f file://$PWD/f").fails(&["open for writing"]);
    assert_eq!(dir.read("f"), b"x\nx\n");
}
