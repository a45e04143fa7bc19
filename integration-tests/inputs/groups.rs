//! Where `--group-by` finds each record's group, in every format.

use std::sync::Arc;

use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type};
use parquet::file::writer::SerializedFileWriter;

use crate::support::Sandbox;

/// The rows `a`, `b` and `c`. The column `key` has `values` for the first two, and null for the last.
fn write_parquet<T: DataType>(key_field: &str, values: [T::T; 2]) -> Vec<u8> {
    let message = format!("message m {{ required binary text (UTF8); {key_field}; }}");
    let schema = parquet::schema::parser::parse_message_type(&message).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Arc::default()).unwrap();
    let mut row_group = file.next_row_group().unwrap();
    let mut column = row_group.next_column().unwrap().unwrap();
    let texts = ["a", "b", "c"].map(Into::into);
    column.typed::<ByteArrayType>().write_batch(&texts, None, None).unwrap();
    column.close().unwrap();
    let mut column = row_group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(&values, Some(&[1, 1, 0]), Some(&[0; 3])).unwrap();
    column.close().unwrap();
    row_group.close().unwrap();
    file.into_inner().unwrap()
}

#[test]
fn a_value_is_spelled_the_same_from_every_format() {
    let strings = ["a\tb".into(), "é".into()];
    let cases = [
        (
            write_parquet::<ByteArrayType>("optional binary key (UTF8)", strings),
            [r#""a\tb""#, r#""\u00e9""#],
        ),
        (write_parquet::<BoolType>("optional boolean key", [false, true]), ["false", "true"]),
        (write_parquet::<Int32Type>("optional int32 key", [-7, 0]), ["-7", "0"]),
        (write_parquet::<Int32Type>("optional int32 key (UINT_32)", [1, -1]), ["1", "4294967295"]),
        (
            write_parquet::<Int64Type>("optional int64 key (UINT_64)", [1, -1]),
            ["1", "18446744073709551615"],
        ),
        (
            write_parquet::<Int32Type>("optional int32 key (DATE)", [-1, 19782]),
            [r#""1969-12-31""#, r#""2024-02-29""#],
        ),
    ];
    for (parquet, literals) in cases {
        let [first, second] = literals
            .map(|literal| serde_json::from_str::<String>(literal).unwrap_or(literal.into()));
        let [first_literal, second_literal] = literals;
        let json = format!(
            r#"{{"text":"c"}} {{"key":{first_literal},"text":"a"}} {{"text":"b","key":{second_literal}}}"#
        );
        let sandbox = Sandbox::new();
        sandbox
            .write("parquet", parquet)
            .write("json", json)
            .write("csv", format!("key,text\n{first},a\nunused,\n{second},b\n,c\n"))
            .write(&format!("hive/key={}/part", first.replace('\t', "%09")), "a")
            .write(&format!("hive/key={second}/other=1/part"), "b")
            .write("hive/key=__HIVE_DEFAULT_PARTITION__/part", "c");
        let mut expected = [
            format!("{}\ta\t1\n", first.replace('\t', r"\t")),
            format!("{second}\tb\t1\n"),
            "\\N\tc\t1\n".into(),
        ];
        expected.sort();
        for command in [
            "$W parquet --column text",
            "$W json --json-field text",
            "$W csv --column text",
            "$W hive",
            "tar -c hive | $W",
        ] {
            let output = sandbox.run_shell(&format!("{command} --group-by key")).expect_stdout();
            assert_eq!(output, expected.concat(), "{command}");
        }
    }
}

#[test]
fn every_split_of_a_large_file_has_its_groups() {
    let padding = "x".repeat(1000);
    let rows = (0..9000).map(|index| (index % 3, &padding));
    let csv: String =
        rows.clone().map(|(key, padding)| format!("w{key},{padding},{key}\n")).collect();
    let json: String = rows
        .map(|(key, padding)| {
            format!("{{\"text\":\"w{key}\",\"meta\":{{\"pad\":\"{padding}\",\"key\":{key}}}}}\n")
        })
        .collect();
    let sandbox = Sandbox::new();
    sandbox.write("csv", csv).write("json", json);
    for arguments in
        ["csv --no-header --column 1 --group-by 3", "json --json-field text --group-by meta.key"]
    {
        assert_eq!(
            sandbox.run(arguments).expect_stdout(),
            "0\tw0\t3000\n1\tw1\t3000\n2\tw2\t3000\n"
        );
    }
}

#[test]
fn a_partition_key_takes_precedence_and_a_json_file_may_lack_the_field() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in/key=outer/KEY=inner/part", r#"{"text":"a","key":[1]}"#)
        .write("in/key=file", r#"{"text":"b"}"#)
        .write("in/python", r#"{"text":"c","key":NaN}"#);
    assert_eq!(
        sandbox.run("in --json-field text --group-by key").expect_stdout(),
        "\\N\tb\t1\n\\N\tc\t1\ninner\ta\t1\n"
    );
}

#[test]
fn a_misspelled_name_is_an_error_that_lists_the_names() {
    let sandbox = Sandbox::new();
    sandbox
        .write("day=1/parquet", write_parquet::<Int32Type>("optional int32 key", [1, 2]))
        .write("day=1/json", r#"{"text":"a","key":1}"#)
        .write("day=1/csv", "text,key\na,1\n");
    for (arguments, name) in [
        ("parquet --column text", "\"key\""),
        ("json --json-field text", "\"key\""),
        ("csv --column text", "\"key\""),
        ("csv", "\"day\""),
    ] {
        for flag in ["", "--ignore-errors"] {
            sandbox
                .run(&format!("day=1/{arguments} --group-by kye {flag}"))
                .assert_exit(3, &["\"kye\"", name, "\"day\"", "--group-by"]);
        }
    }
}

#[test]
fn a_value_that_cannot_name_a_group_is_an_error() {
    let sandbox = Sandbox::new();
    let nanoseconds = "optional int64 key (TIMESTAMP(NANOS,true))";
    for (parquet, type_name) in [
        (write_parquet::<DoubleType>("optional double key", [1.0, 2.0]), "floating-point"),
        (write_parquet::<Int64Type>(nanoseconds, [1, 2]), "timestamps"),
        (write_parquet::<Int32Type>("optional int32 key (DECIMAL(4,2))", [1, 2]), "decimal"),
        (write_parquet::<Int32Type>("repeated int32 key", [1, 2]), "lists"),
    ] {
        let run = sandbox.write("parquet", parquet).run("parquet --column text --group-by key");
        run.assert_exit(3, &[type_name, "another --group-by"]);
    }
    let long_string = format!("\"{}\"", "x".repeat(1025));
    for (literal, phrase) in
        [("1.5", "floating-point"), ("[1]", "a list"), ("{}", "an object"), (&long_string, "1024")]
    {
        let json = format!("{{\"text\":\"a\",\"key\":1}}\n{{\"text\":\"b\",\"key\":{literal}}}\n");
        let arguments = "json --json-field text --group-by key";
        sandbox
            .write("json", json)
            .run(arguments)
            .assert_exit(3, &["line 2", phrase, "--group-by"]);
        let run = sandbox.run(&format!("{arguments} --ignore-errors"));
        assert_eq!(run.expect_stdout(), "1\ta\t1\n");
    }
}

#[test]
fn a_document_in_several_groups_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("day=1/csv", "text,key\na,1\na,2\n");
    let arguments = "day=1/csv --column text --document-frequency --per file --group-by";
    sandbox.run(&format!("{arguments} key")).assert_exit(3, &["--per record"]);
    assert_eq!(sandbox.run(&format!("{arguments} day")).expect_stdout(), "1\ta\t2\t1\n");
}
