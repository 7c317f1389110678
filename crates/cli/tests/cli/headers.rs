//! The header is the row that the others bear out. Where they do not tell, the user is asked.

use crate::harness::{Dir, run};

const ZEEK: &str =
    "#separator \\x09\n#unset_field\t-\n#fields\tts\tuid\tproto\n#types\ttime\tstring\tenum\n";
const BANK: &str = "IBAN;XX00;\n;;\nDate;Payee;IBAN\n1.2.;Tea;XX11\n1.2.;Gas;XX22\n";

#[test]
fn a_fields_directive_names_no_column_itself() {
    let bare = "#fields\tts\tuid\tproto\n1.5\tC1\ttcp\n2.5\tC2\ttcp\n";
    run("uniq --column uid", bare).gives(bare);

    let rows = "1.5\tC1\ttcp\n2.5\tC2\ttcp\n";
    let zeek = format!("{ZEEK}{rows}#close\t2024-01-02\n");
    run("count --column proto", zeek.repeat(2)).gives("4\ttcp\n");
    run("sort -r --column ts", &zeek).gives(format!("{ZEEK}2.5\tC2\ttcp\n1.5\tC1\ttcp\n"));
    run("count --csv --field 1", &zeek).gives("1\t1.5\n1\t2.5\n");
    run("count --column ts", format!("{ZEEK}#close\tnow\n")).gives("");
}

#[test]
fn extended_logs_are_read_with_the_separator_of_their_rows() {
    let iis = "#Software: IIS\r\n#Fields: date cs-uri-stem sc-status\r\n2024-01-02 /\"a 200\r\n";
    run("count --column cs-uri-stem", iis.repeat(2)).gives("2\t/\"a\n");
    let cloudfront = "#Version: 1.0\n#Fields: date x-edge-location\n2024-01-02\tOSL 50\n";
    run("count --column x-edge-location", cloudfront).gives("1\tOSL 50\n");
    let exchange = "#Fields: date-time,subject\n2024-01-02,\"Hi, all\"\n";
    run("count --column subject", exchange).gives("1\tHi, all\n");
    run("count --column town", iis).fails(&["'date', 'cs-uri-stem'"]);

    let changed = format!("{iis}#Fields: date sc-status\n2024-01-03 404\n");
    run("count --column date --skip-bad", changed).fails(&["f:4:", "other columns"]);
}

#[test]
fn another_marker_is_not_taken_for_a_column() {
    run("count -d ' ' --column y", "# x y\n1 2\n").gives("1\t2\n");
    run("count --column id", "# id,city\n1,Oslo\n").gives("1\t1\n");
    let marked = "#cols\tts\tuid\n1.5\tC1\n2.5\tC2\n";
    run("uniq --column ts", marked).fails(&["'#cols'", "--header-line 1"]);
    run("count --column ts --header-line 1", marked).gives("1\tC1\n1\tC2\n");
    run("count --column a", "a,b\n1\t2\n3\t4\n").fails(&["','", r"'\t'"]);
}

#[test]
fn a_preamble_with_a_columns_name_is_no_header() {
    run("uniq --column IBAN", BANK).says(&["line 3"]).gives(BANK);
    run("count --csv --field 2", BANK).says(&["line 3"]).gives("1\tGas\n1\tTea\n");
    let narrow = "IBAN,XX00\nOwner,Lee\nDate,Payee,IBAN\n1.2.,Tea,XX11\n";
    run("count --column IBAN", narrow).fails(&["line 1 and line 3", "--header-line"]);
    run("count --column Payee", narrow).says(&["line 3"]).gives("1\tTea\n");

    let as_wide = BANK.replace("XX00;", "XX00;EUR");
    run("count --column IBAN", &as_wide).fails(&["line 1 and line 3", "--header-line"]);
    run("count --column IBAN --header-line 3", &as_wide).gives("1\tXX11\n1\tXX22\n");
    run("uniq --column IBAN --header-line 3", &as_wide).gives(&as_wide);
    run("count --column IBAN", as_wide.replace(";;\n", "")).fails(&["--header-line"]);
}

#[test]
fn a_slow_pipe_never_settles_on_the_wrong_header() {
    let script = r"(printf 'IBAN;XX;EUR\nBIC;YY;EUR\n'; read -r _ <out; printf '\nDate;Payee;IBAN\n1.2.;Tea;XX11\n') |
        hashfold uniq --column IBAN >out";
    Dir::new().sh(&format!("mkfifo out; exec 3<>out; {script}")).fails(&["--header-line"]);
}

#[test]
fn a_data_row_is_not_taken_for_the_header() {
    let numbers = "q,n\na,1\nb,2\nc,3\n";
    run("top --column 2", numbers).fails(&["no column '2'", "'q', 'n'", "--csv --field 2"]);
    run("top --csv --field 2", numbers).gives("1\t1\n1\t2\n1\t3\n");
    for (column, text) in [
        ("c", numbers),
        ("2", "n\n1\n2\n3\n"),
        ("2", "q,n\n\na,1\n\nb,2\n\nc,3\n"),
        ("Oslo", "name,city\nAnn,Oslo\nBo,Rome\n"),
        ("Oslo", "name,city,zip\nAnn,,\nBo,Oslo,X\nCy,Rome,Y\n"),
        ("Total", "a,b,c\nx,y,z\nTotal,all\n"),
        ("chr1", "#CHROM\tPOS\nchr1\t5\nchr2\t6\n"),
    ] {
        run(&format!("count --column {column}"), text).fails(&["no column"]);
    }
    run("count --column 2020", "Sales\nland,2019,2020\nNO,1,2\n").says(&["line 2"]).gives("1\t2\n");
}

#[test]
fn a_cell_may_spell_its_columns_name() {
    run("count --column city", "id,city\n1,city\n2,Oslo\n").gives("1\tOslo\n1\tcity\n");
    run("count --column name", "name,kind\nage,name\nname,text\n").gives("1\tage\n1\tname\n");
    run("count --column a", "a,b\nb,a\nA,B\n").gives("1\tA\n1\tb\n");
}

#[test]
fn a_title_as_wide_as_the_header_is_told_from_it_or_asked_about() {
    for title in ["Sales, by city\n", "Sales,\n", "Owner,Lee\n\n"] {
        run("count --column city", format!("{title}name,city\nAnn,Oslo\n"))
            .says(&["title"])
            .gives("1\tOslo\n");
    }
    run("count --column city", "Owner,Lee\nid,city\n1,Oslo\n").says(&["title"]).gives("1\tOslo\n");
    let unclear = "Owner,Lee\nname,city\nAnn,Oslo\n";
    run("count --column city", unclear).fails(&["--header-line 2"]);
    run("count --column city --header-line 2", unclear).gives("1\tOslo\n");
}

#[test]
fn comments_above_the_header_may_be_many() {
    let preamble = "##contig=<ID=1,note=\"open>\n".repeat(2500);
    let vcf = format!("{preamble}#CHROM\tPOS\nchr1\t5\n");
    run("count --column POS", &vcf).says(&["line 2501"]).gives("1\t5\n");
    run("count --column CHROM", &vcf).says(&["title"]).gives("1\tchr1\n");
    run("uniq --csv --field 2", &vcf).says(&["title"]).gives(&vcf);
    run("count --column REF", &vcf).fails(&["'#CHROM', 'POS'"]);
    let commented =
        "# columns: id, city\n".to_owned() + &"# note\n".repeat(40) + "id,city\n1,Oslo\n";
    run("count --column city", &commented).says(&["line 42"]).gives("1\tOslo\n");
    run("count --csv", &commented).says(&["line 42"]).gives("1\t1\tOslo\n");
}

#[test]
fn a_header_line_may_be_anywhere_and_must_be_there() {
    let text = "a \"title\n".repeat(50) + "id,city\n1,Oslo\n";
    run("count --column city --header-line 51", &text).gives("1\tOslo\n");
    run("count --column city --header-line 52", &text).fails(&["no column 'city'", "'1', 'Oslo'"]);
    run("count --column city --header-line 53", &text).fails(&["no line 53"]);
    run("count --column city --header-line 2", "t\n\nid,city\n").fails(&["line 2 is blank"]);
    run("count --column city --header-line 2", "").gives("");
}

#[test]
fn joined_files_repeat_their_header() {
    let (first, joined) = ("id,city\n1,Oslo\n", &["joined"]);
    for again in ["id,city\n", "\u{feff}\"id\",\"city\"\r\n", "ID, City\n"] {
        let text = format!("{first}{again}2,Oslo\n");
        run("count --column city", &text).says(joined).gives("2\tOslo\n");
        run("uniq --column id", &text).says(joined).gives("id,city\n1,Oslo\n2,Oslo\n");
        run("sort -r --csv", &text).says(joined).gives("id,city\n2,Oslo\n1,Oslo\n");
    }
    run("count --csv", ",a,b\n0,x,y\n".repeat(2)).says(joined).gives("2\t0\tx\ty\n");
    let titled = format!("Report\n{first}").repeat(2);
    assert_eq!(run("count --column city", &titled).stdout, b"2\tOslo\n");
    run("count --column id", &titled).fails(&["f:5:", "titles"]);
    run("count --column city", titled.replace("Report", "Report,")).fails(&["f:5:", "titles"]);
    let renamed = "id,name,city\n1,a,Oslo\nid,email,city\n2,b@x,Rome\n";
    run("count --column name", renamed).fails(&["f:3:", "other columns"]);
    run("count --column city", format!("{first}city,id\nOslo,2\n"))
        .fails(&["f:3:", "other columns"]);

    run("count --column word", "\u{feff}word\na\n".repeat(2)).says(joined).gives("2\ta\n");
    run("count --column word", "word\na\nword\n").fails(&["f:3:", "joined", "--header-line"]);
    run("count --column word --header-line 1", "word\na\nword\n").gives("1\ta\n1\tword\n");
}

#[test]
fn a_first_row_of_numbers_may_be_data() {
    let pairs = "0,1\n2,3\n0,1\n";
    run("uniq --column 1", pairs).fails(&["f:3:", "--header-line", "--no-header"]);
    run("count --column 1 --header-line 1", pairs).gives("1\t1\n1\t3\n");
    run("sort --csv", "2,b\n1,a\n").says(&["--no-header"]).gives("2,b\n1,a\n");
    run("sort --csv --no-header", "2,b\n1,a\n").gives("1,a\n2,b\n");
}

#[test]
fn rows_under_a_header_never_become_titles() {
    for text in [
        "id,name\n1,a\n2,b\nid,name,city\n3,c,Oslo\n4,d,Rome\n5,e,Rome\n",
        "id,name\n1,a\n\nid,name,city\n3,c,Oslo\n",
        "n,name\n5,a\n7,b\n\nSummary\nname,count,total\nall,2,12\n",
    ] {
        for key in ["--column name", "--csv"] {
            run(&format!("count {key}"), text).fails(&["joined"]);
        }
    }
    run("count --csv", "note\ngreen\ngreen\nblue;big\n").gives("2\tgreen\n1\tblue;big\n");
    run("count --csv", "title\nHome\nShop | Acme\nBlog | Acme\n").fails(&["--header-line"]);
    run("count --csv -f 2", "name,\nAl,Oslo\nBo,Rome\n").fails(&["--header-line"]);
    run("count --column tag", "# note\ntag,n,m\n#a,1\n#a,2,3\n").says(&["title"]).gives("2\t#a\n");
}

#[test]
fn what_a_cell_holds_is_no_header() {
    let nested = "id\ttext\n1\thello\n2\t\"Data:\nid,name,n\n1,a,2\n2,b,3\"\n";
    run("count --column id", nested).gives("1\t1\n1\t2\n");
    let long = format!("id,text\n1,\"doc\n\nid,text,n\n{}\"\n2,x\n", "1,a,2\n".repeat(20_000));
    run("count --column id -m 16M", long).gives("1\t1\n1\t2\n");
    run("count --csv -f 1", "id,tags\n1,red|big|new\n2,red|old|big\n").gives("1\t1\n1\t2\n");
    run("count --csv -f 1", "name\tsizes\nAl\tS,M,L\nBo\t38,40,42\n").gives("1\tAl\n1\tBo\n");
    run("count --column name", "name,fields\nusers,id|name|mail\norders,id|sum|day\n")
        .gives("1\torders\n1\tusers\n");
    run("count --column id", "#fields are listed below\nid,name\n1,a\n")
        .says(&["title"])
        .gives("1\t1\n");
}
