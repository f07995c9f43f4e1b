//! Text files as people save them give the clean file's result, or say what is unclear.

use std::io::Write;

use lakebed::ErrorKind;

use crate::support::{Scratch, assert_fails, load, load_text, load_with};

const CLEAN: &str =
    "id,name,price,day\n1,\"a \"\"b\"\"\nc\",1234.5,2027-01-13\n2,,-0.25,2027-02-03\n3,é,,\n";

#[tokio::test]
async fn csv_in_any_layout() {
    let expected = load_text("a.csv", CLEAN).await.unwrap();
    assert_eq!(expected.0, "id long, name string, price double, day date");
    assert_eq!(
        expected.1,
        ["1|a \"b\"\nc|1234.5|2027-01-13", "2|NULL|-0.25|2027-02-03", "3|é|NULL|NULL"]
    );
    let semicolons = CLEAN.replace(',', ";");
    let dates = |a: &str, b: &str| CLEAN.replace("2027-01-13", a).replace("2027-02-03", b);
    let line_ends = |end: &str| CLEAN.replace("\nc", "$").replace('\n', end).replace('$', "\nc");
    let variants = [
        semicolons.clone(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ", "),
        format!("\u{FEFF}{}", line_ends("\r\n")),
        line_ends("\r"),
        line_ends(",\n"),
        format!("\n\n{}\n,,,\n  \n", CLEAN.replace("2,,", "\n2,,")),
        CLEAN.replace("id,name", " id , name").trim_end().to_owned(),
        format!("Orders, by day\n\n{CLEAN}"),
        format!("Orders,,,\nExported:,2027-03-01,,\n{CLEAN}"),
        format!("Orders\n{semicolons}"),
        format!("sep=;\n{semicolons}"),
        semicolons.replace('.', ","),
        semicolons.replace('.', ",").replace("1234", "1.234"),
        semicolons.replace('.', ",").replace("1234", "1\u{A0}234"),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        CLEAN.replace("-0.25", "(0.25)"),
        CLEAN.replace("-0.25", "\u{2212}0.25"),
        dates("13/1/2027", "3/2/2027"),
        dates("01/13/2027", "02/03/2027"),
        dates("13.01.2027", "03.02.2027"),
        dates("2027/01/13", "2027/2/3"),
        dates("13 Jan 2027", "\"February 3, 2027\""),
    ];
    for variant in variants {
        let found = load_text("a.CSV", &variant).await.map_err(|error| error.to_string());
        assert_eq!(found.as_ref(), Ok(&expected), "{variant:?}");
        let given = load_with("a.csv", &variant, &[("schema", &expected.0)])
            .await
            .map_err(|error| error.to_string());
        assert_eq!(given.as_ref(), Ok(&expected), "with a schema: {variant:?}");
    }
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let utf16: Vec<_> =
        format!("\u{FEFF}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [
        ("a.csv.gz", gzip.finish().unwrap()),
        ("a.csv.zst", zstd::encode_all(CLEAN.as_bytes(), 0).unwrap()),
        ("a.csv", utf16),
    ] {
        assert_eq!(load_text(name, bytes).await.unwrap(), expected, "{name}");
    }
}

#[tokio::test]
async fn json_in_any_layout() {
    let (first, second) = (r#"{"id":1,"s":{"a":"é}"}}"#, r#"{"id":2,"s":null}"#);
    let expected = load_text("a.json", format!("{first}\n{second}\n")).await.unwrap();
    assert_eq!(expected.1, [r#"1|{"a":"é}"}"#, "2|NULL"]);
    for variant in [
        format!("[{first},{second}]"),
        format!("\u{FEFF}[\r\n {first},\r\n {second},\r\n]\r\n"),
        format!("{first}\r\n \r\n{second}"),
        format!("{first}\n{second}").replace("{\"id", "{\n  \"id"),
        format!("{first}\n{{ \"S\" : null, \"ID\" : 2 }}").replace('é', "\\u00e9"),
    ] {
        assert_eq!(load_text("a.json", &variant).await.unwrap(), expected, "{variant}");
    }
}

/// Each with the options that settle it, and the first row then.
#[tokio::test]
async fn what_is_unclear_is_refused_by_column_and_option() {
    let cases = [
        ("d\n1/5/2024\n2/3/2024\n", "'d'", ("dateFormat", "M/d/y"), "2024-01-05"),
        ("d\n1/5/2024 10:30\n", "'d'", ("timestampFormat", "d/M/y H:mm"), "2024-05-01T10:30:00Z"),
        ("d\n1/15/24\n", "'d'", ("dateFormat", "M/d/yy"), "2024-01-15"),
        ("a;n\nx;1.234\n", "'n'", ("decimal", ","), "x|1234"),
        ("a;n\nx;1,234\n", "'n'", ("decimal", ","), "x|1.234"),
        ("a,n\nx,\"1,2\"\n", "'n'", ("decimal", "."), "x|1,2"),
        ("a,b\nkg,m\n1,2\n3,4\n", "line 2", ("skipRowsAfterHeader", "1"), "1|2"),
    ];
    for (text, place, option, first) in cases {
        assert_fails(
            load_text("a.csv", text).await,
            ErrorKind::InvalidInput,
            &["a.csv", place, option.0],
        );
        assert_eq!(load_with("a.csv", text, &[option]).await.unwrap().1[0], first, "{text}");
    }
    assert_eq!(load_text("a.csv", "d\n1/5/2024\n13/5/2024\n").await.unwrap().1[0], "2024-05-01");
    assert_eq!(load_text("a.csv", "a;n\n0,5;1.234\n").await.unwrap().1[0], "0.5|1234");
    assert_fails(
        load_text("a.csv", "id,n\n1,2\n2,3\nTotal,5\n").await,
        ErrorKind::InvalidInput,
        &["'id'", "totals"],
    );
}

#[tokio::test]
async fn inference_picks_no_type_that_would_lose_anything() {
    let cases = [
        ("1\n-20", "long"),
        ("1\n2.5\nNaN", "double"),
        ("0.1\n0.30000000000000004\n1e-7", "double"),
        ("007\n8", "string"),
        ("+4712345678", "string"),
        ("1234567890123456789012345", "string"),
        ("9007199254740993\n0.5", "string"),
        ("12345678901234567890.123456", "string"),
        ("Nan", "string"),
        ("12E3\n1E10", "string"),
        ("(1)\n(2)", "string"),
        ("123 456 789", "string"),
        ("1.2.10\n10.0.0.1", "string"),
        ("TRUE\nfalse", "boolean"),
        ("2024-01-05\n2024-01-05 10:00:00", "timestamp"),
        ("2024-01-05 10:00:00.123456789", "string"),
        ("13/5/2024\n5/13/2024", "string"),
    ];
    for (values, expected) in cases {
        assert_eq!(
            load_text("a.csv", format!("a\n{values}")).await.unwrap().0,
            format!("a {expected}"),
            "{values}"
        );
    }
}

/// The first rows give a guess, and each of these last rows shows it to be wrong in its own way.
#[tokio::test]
async fn a_late_value_widens_its_column() {
    let padding = "x".repeat(200);
    let csv: String = (0..4_000).map(|id| format!("{id},,{padding}\n")).collect();
    let json: String =
        (0..4_000).map(|id| format!("{{\"a\":{id},\"s\":{{\"p\":\"{padding}\"}}}}\n")).collect();
    let cases = [
        ("a.csv", format!("a,b,p\n{csv}0.5,,"), "a double, b string, p string", "0.5|NULL|NULL"),
        ("a.csv", format!("a,b,p\n{csv}007,,"), "a string, b string, p string", "007|NULL|NULL"),
        (
            "a.csv",
            format!("a,b,p\n{csv}1,2024-01-05,"),
            "a long, b date, p string",
            "1|2024-01-05|NULL",
        ),
        (
            "a.csv",
            format!("a,b,p\n{csv}").replace(',', "\t") + "0,5\t\t",
            "a double, b string, p string",
            "0.5|NULL|NULL",
        ),
        ("a.json", format!("{json}{{\"a\":\"7\"}}"), "a string, s struct<p string>", "7|NULL"),
        (
            "a.json",
            format!("{json}{{\"s\":{{\"q\":[1]}}}}"),
            "a long, s struct<p string, q array<long>>",
            r#"NULL|{"p":null,"q":[1]}"#,
        ),
        ("a.json", format!("{json}{{\"s\":[1]}}"), "a long, s string", "NULL|[1]"),
    ];
    for (name, text, schema, last) in cases {
        let (found, rows) = load_text(name, text).await.unwrap();
        assert_eq!(
            (&*found, rows.len(), rows.contains(&last.to_owned())),
            (schema, 4_001, true),
            "{last}"
        );
    }
}

#[tokio::test]
async fn quotes_and_empty_fields_go_by_their_options() {
    type Options = &'static [(&'static str, &'static str)];
    let cases: [(&str, Options, &[&str]); 8] = [
        ("1,\"a \"\"b\"\", c\"\n", &[], &["1|a \"b\", c"]),
        ("1,\"a \\\"b\\\" \\\\ \\n\"\n", &[("escape", "\\")], &["1|a \"b\" \\ \\n"]),
        ("1,\"a\n", &[("quote", "")], &["1|\"a"]),
        ("1,5\" pipe\n", &[], &["1|5\" pipe"]),
        ("1,\"\"\n2,\n", &[], &["1|NULL", "2|NULL"]),
        ("1,\"\"\n2,\n", &[("emptyValue", "")], &["1|", "2|NULL"]),
        (
            "1, a \n,\n",
            &[
                ("ignoreLeadingWhiteSpace", "true"),
                ("ignoreTrailingWhiteSpace", "true"),
                ("keepEmptyRows", "true"),
            ],
            &["1|a", "NULL|NULL"],
        ),
        ("1,\"a\n2,b\"\n", &[("multiLine", "false"), ("mode", "DROPMALFORMED")], &["2|b\""]),
    ];
    for (rows, options, expected) in cases {
        assert_eq!(
            load_with("a.csv", format!("id,v\n{rows}"), options).await.unwrap().1,
            expected,
            "{rows}"
        );
    }
    assert_eq!(load_with("a.csv", "a||b\n1|2||3\n", &[("sep", "||")]).await.unwrap().1, ["1|2|3"]);
}

#[tokio::test]
async fn another_encoding_must_be_named() {
    let bytes = b"id,name\n1,a\n2,\xFB\xFC\x8B\xB4\n";
    assert_eq!(
        load_with("a.csv", bytes, &[("encoding", "shift_jis")]).await.unwrap().1[1],
        "2|髙橋"
    );
    for mode in ["FAILFAST", "PERMISSIVE"] {
        assert_fails(
            load_with("a.csv", bytes, &[("mode", mode)]).await,
            ErrorKind::InvalidInput,
            &["line 3", "UTF-8", "encoding"],
        );
    }
}

/// Quoted line breaks fall on the ends of the pieces that are parsed side by side, and stray quotes
/// mislead the guess at where those are.
#[tokio::test]
async fn records_survive_being_cut_anywhere() {
    let mut random = fastrand::Rng::with_seed(0);
    let (mut text, mut expected) = (String::from("id,a,b\n"), Vec::new());
    for id in 0..3_000 {
        let value: String = (0..random.usize(1..900))
            .map(|_| ["x", "y", "é", ",", "\n", "\""][random.usize(..6)])
            .collect();
        let stray = if random.bool() { "5\"" } else { "5" };
        text += &format!("{id},x{stray},\"{}\"\n", value.replace('"', "\"\""));
        expected.push(format!("{id}|x{stray}|{value}"));
    }
    expected.sort();
    assert!(load_text("a.csv", text).await.unwrap().1 == expected);
}

#[tokio::test]
async fn one_decimal_comma_never_makes_a_point_a_thousand() {
    for (name, text) in [
        ("a.csv", "lat,amount\n59.913,\"1,5\"\n10.752,2\n"),
        ("a.tsv", "lat\tamount\n1.234\t1,2\n"),
    ] {
        let loaded = load_with(name, text, &[("schema", "lat DOUBLE, amount DOUBLE")]).await;
        assert_fails(loaded, ErrorKind::InvalidInput, &["'lat'", "option decimal"]);
    }
    let t = Scratch::new();
    let files = [t.file("de.csv", "id;kg\n1;1,5\n"), t.file("us.csv", "id,kg\n2,1.250\n")];
    assert_fails(
        load(&t, lakebed::FileReader::new(files)).await,
        ErrorKind::InvalidInput,
        &["'kg'", "1.250"],
    );
    assert_eq!(load_text("a.csv", "a,b\n\"1.234,5\",1.250\n").await.unwrap().1, ["1234.5|1250"]);
}

#[tokio::test]
async fn the_odd_spelling_out_is_the_bad_record() {
    let dropping = |schema| [("schema", schema), ("mode", "DROPMALFORMED")];
    let loaded =
        load_with("a.csv", "id;p\n1;1,5\n2;2,25\n3;4.5\n", &dropping("id INT, p DOUBLE")).await;
    assert_eq!(loaded.unwrap().1, ["1|1.5", "2|2.25"]);
    let loaded =
        load_with("a.csv", "d\n1/15/2024\n1/16/2024\n18/1/2024\n", &dropping("d DATE")).await;
    assert_eq!(loaded.unwrap().1, ["2024-01-15", "2024-01-16"]);
}

#[tokio::test]
async fn a_header_is_not_taken_for_a_title_nor_a_title_for_a_header() {
    for text in [
        "name,city\n\nAnn,Oslo,\nBob,Rome,\n",
        "Report,\nname,city\nAnn,Oslo\nBob,Rome\n",
        "Report\nname,city\nAnn,Oslo\nBob,Rome\n",
    ] {
        assert_eq!(load_text("a.csv", text).await.unwrap().1, ["Ann|Oslo", "Bob|Rome"], "{text}");
    }
    assert_eq!(load_text("a.csv", "name,note,,\nAnn,x,y,\nBob,z,,5\n").await.unwrap().1.len(), 2);
    assert_fails(
        load_text("a.csv", "id,\"Size\" (cm)\n1,5\n").await,
        ErrorKind::InvalidInput,
        &["line 1", "quotes"],
    );
    assert_fails(
        load_text("a.json", "{'a':1}\n").await,
        ErrorKind::InvalidInput,
        &["a.json", "line 1"],
    );
}

#[tokio::test]
async fn lines_that_end_in_carriage_returns_are_counted_beside_line_feeds() {
    let rows: String = (0..60_000)
        .map(|id| format!("{id},{}\r", if id == 100 { "\"a\nb\"" } else { "xxxxxxxxxx" }))
        .collect();
    assert_eq!(
        load_text("a.csv", format!("Report\r\rid,s\r{rows}")).await.unwrap().1.len(),
        60_000
    );
}
