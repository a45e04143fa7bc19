//! Columns of Parquet files.

use std::sync::Arc;

use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, ByteArrayType, Int32Type};
use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;

use crate::support::{Sandbox, count_words, format_tsv, generate_distinct_words};

/// One column of one row group.
#[derive(Default)]
struct ColumnChunk<'a> {
    values: Vec<&'a [u8]>,
    definitions: Option<&'a [i16]>,
    repetitions: Option<&'a [i16]>,
}

fn write_parquet(fields: &str, compression: Compression, groups: Vec<Vec<ColumnChunk>>) -> Vec<u8> {
    let properties = WriterProperties::builder().set_compression(compression).build();
    write_parquet_with(fields, properties, groups)
}

fn write_parquet_with(
    fields: &str,
    properties: WriterProperties,
    groups: Vec<Vec<ColumnChunk>>,
) -> Vec<u8> {
    let schema = parquet::schema::parser::parse_message_type(&format!("message m {{ {fields} }}"));
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema.unwrap()), properties.into())
            .unwrap();
    for columns in groups {
        let mut group = file.next_row_group().unwrap();
        for ColumnChunk { values, definitions, repetitions } in columns {
            let values: Vec<ByteArray> = values.into_iter().map(ByteArray::from).collect();
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<ByteArrayType>().write_batch(&values, definitions, repetitions).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

/// Each line of `text` is a row, with the same text in the columns `copy` and `text`.
pub fn create_shard(text: &str, compression: Compression) -> Vec<u8> {
    let rows: Vec<_> = text.lines().map(str::as_bytes).collect();
    let column = |rows: &[_]| ColumnChunk { values: rows.into(), ..ColumnChunk::default() };
    let groups = rows.chunks(5000).map(|rows| vec![column(rows), column(rows)]);
    write_parquet(
        "required binary copy (UTF8); required binary text (UTF8);",
        compression,
        groups.collect(),
    )
}

#[test]
fn only_the_column_is_read_and_each_row_group_once() {
    let sandbox = Sandbox::new();
    let text = generate_distinct_words(600_000);
    let shard = create_shard(&text, Compression::UNCOMPRESSED);
    assert!(shard.len() > 8 << 20, "too small to be divided");
    let run =
        sandbox.write("shard", &shard).run("shard --column Text --threads 3 --stats-json stats");
    assert!(run.expect_stdout() == format_tsv(&count_words(&text)));
    let stats: serde_json::Value = serde_json::from_str(&sandbox.read("stats")).unwrap();
    assert!(stats["bytes"].as_u64().unwrap() < shard.len() as u64 * 51 / 100);
    sandbox
        .run("shard --column text --document-frequency --per file --top 1")
        .assert_exit(0, &[" 1 document,"]);
}

#[test]
fn every_codec_is_read_from_a_file_a_pipe_or_an_archive() {
    let sandbox = Sandbox::new();
    let text = generate_distinct_words(1000);
    for compression in [
        Compression::SNAPPY,
        Compression::LZ4_RAW,
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
        Compression::ZSTD(Default::default()),
    ] {
        sandbox.write("shard", create_shard(&text, compression));
        for command in ["$W shard", "cat shard | $W", "tar -cz shard | $W"] {
            assert_eq!(
                sandbox.run_shell(&format!("{command} --column text")).expect_stdout(),
                format_tsv(&count_words(&text))
            );
        }
    }
}

#[test]
fn a_path_reaches_into_structs_and_lists_and_a_row_is_one_document() {
    let sandbox = Sandbox::new();
    let fields = "optional group chat (LIST) { repeated group list { required group element { optional binary text (UTF8); } } }";
    // Two texts, no list, an empty list, a null and a text, and invalid text.
    let column = ColumnChunk {
        values: vec![b"calm sea", b"sea", b"sea", b"\xff"],
        definitions: Some(&[3, 3, 0, 1, 2, 3, 3]),
        repetitions: Some(&[0, 1, 0, 0, 0, 1, 0]),
    };
    sandbox.write("chats", write_parquet(fields, Compression::SNAPPY, vec![vec![column]]));
    sandbox.run("chats --column chat.text").assert_exit(3, &["row 5", "--lossy"]);
    for path in ["chat.text", "chat[].text", "chat.list.element.text"] {
        let run =
            sandbox.run(&format!("chats --column '{path}' --document-frequency --ignore-errors"));
        assert_eq!(
            run.assert_exit(0, &["2 documents", "2 records had no text"]).stdout,
            "calm\t1\t1\nsea\t3\t2\n"
        );
    }
    sandbox.run("chats --column body").assert_exit(3, &["\"body\"", "\"chat.text\""]);
    sandbox.run("chats --lossy").assert_exit(3, &["Parquet", "--column"]);
}

#[test]
fn rows_stay_aligned_across_dictionary_pages_and_plain_pages_with_and_without_nulls() {
    const ROW_COUNT: usize = 2000;
    let get_group = |index: usize| format!("g{}", index % 7);
    let get_text = |index: usize| format!("{}-{}", get_group(index), "é".repeat(index % 90));
    let groups: Vec<_> = (0..ROW_COUNT).map(get_group).collect();
    let definitions: Vec<_> = (0..ROW_COUNT).map(|index| i16::from(index % 170 > 0)).collect();
    let indexes = (0..ROW_COUNT).filter(|&index| definitions[index] == 1);
    let mut texts: Vec<_> = indexes.clone().map(|index| get_text(index).into_bytes()).collect();
    *texts.last_mut().unwrap() = b"a\xff".into();
    let keys: Vec<_> =
        indexes.map(|index| format!("{}:{}", get_group(index), get_text(index))).collect();
    let expected = format_tsv(&count_words(&keys[..keys.len() - 1].join(" "))).replace(':', "\t");

    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let properties = WriterProperties::builder()
            .set_writer_version(version)
            .set_encoding(Encoding::PLAIN)
            .set_dictionary_page_size_limit(5000)
            .set_write_batch_size(50)
            .set_data_page_row_count_limit(50);
        let text_column = ColumnChunk {
            values: texts.iter().map(Vec::as_slice).collect(),
            definitions: Some(&definitions),
            repetitions: None,
        };
        let group_column = create_chunk(&Vec::from_iter(groups.iter().map(String::as_str)));
        let fields = "optional binary text (UTF8); required binary key (UTF8);";
        let row_groups = vec![vec![text_column, group_column]];
        let sandbox = Sandbox::new();
        sandbox.write("shard", write_parquet_with(fields, properties.build(), row_groups));
        sandbox.run("shard --column text").assert_exit(3, &["row 2000", "--lossy"]);
        let run = sandbox.run("shard --column text --group-by key --ignore-errors");
        assert!(run.assert_exit(0, &["12 records had no text"]).stdout == expected);
    }
}

#[test]
fn a_truncated_file_is_an_error() {
    let sandbox = Sandbox::new();
    let valid = create_shard(&generate_distinct_words(1000), Compression::SNAPPY);
    for length in [100, valid.len() / 2, valid.len() - 1] {
        sandbox
            .write("cut", &valid[..length])
            .run("cut --column text --ignore-errors")
            .assert_exit(3, &["truncated"]);
    }
}

#[test]
fn a_corrupt_byte_never_causes_a_panic() {
    let text: String = (0..40).map(|n| format!("w{}\n", n % 7)).collect();
    let valid = create_shard(&text, Compression::UNCOMPRESSED);
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(1);
    for offset in 0..valid.len() {
        let mut bytes = valid.clone();
        bytes[offset] = random.u8(..);
        let run = sandbox.write("shard", bytes).run("shard --column text");
        assert!(
            [0, 3].contains(&run.code) && !run.stderr.contains("panicked"),
            "{offset}: {run:?}"
        );
    }
}

fn create_chunk<'a>(values: &[&'a str]) -> ColumnChunk<'a> {
    let values = values.iter().map(|value| value.as_bytes()).collect();
    ColumnChunk { values, ..ColumnChunk::default() }
}

/// The offset at which the footer of the Parquet `file` starts.
fn get_footer_offset(file: &[u8]) -> usize {
    let length_offset = file.len() - 8;
    length_offset - u32::from_le_bytes(*file[length_offset..].first_chunk().unwrap()) as usize
}

#[test]
fn repeated_columns_are_one_document_and_no_ngram_spans_two() {
    let fields = "required binary title (UTF8); optional binary text (UTF8);";
    let texts = ColumnChunk { definitions: Some(&[1, 0, 1]), ..create_chunk(&["red fox", "a b"]) };
    let row_group = vec![create_chunk(&["red", "hen", "c"]), texts];
    let sandbox = Sandbox::new();
    sandbox.write("shard", write_parquet(fields, Compression::SNAPPY, vec![row_group]));
    let arguments = "shard --column title --column text --column TEXT";
    assert_eq!(
        sandbox.run(&format!("{arguments} --document-frequency")).expect_stdout(),
        "a\t1\t1\nb\t1\t1\nc\t1\t1\nfox\t1\t1\nhen\t1\t1\nred\t2\t1\n"
    );
    assert_eq!(
        sandbox.run(&format!("{arguments} --ngrams 2 --per record")).expect_stdout(),
        "a b\t1\nred fox\t1\n"
    );
}

#[test]
fn an_all_null_column_of_any_type_has_no_text() {
    let write_integers = |annotation: &str, values: &[i32], definitions: &[i16]| {
        let message = format!("message m {{ optional int32 text {annotation}; }}");
        let schema = parquet::schema::parser::parse_message_type(&message).unwrap();
        let mut file =
            SerializedFileWriter::new(Vec::new(), schema.into(), Arc::default()).unwrap();
        let mut group = file.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int32Type>().write_batch(values, Some(definitions), None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        file.into_inner().unwrap()
    };
    let sandbox = Sandbox::new();
    sandbox.write("in/text", create_shard("fox", Compression::SNAPPY));
    sandbox.write("in/null", write_integers("(UNKNOWN)", &[], &[0, 0]));
    sandbox.write("in/integer", write_integers("", &[], &[0]));
    let run = sandbox.run("in --column text").assert_exit(0, &["3 records had no text"]);
    assert_eq!(run.stdout, "fox\t1\n");
    sandbox.write("in/integer", write_integers("", &[7], &[0, 1]));
    sandbox.run("in --column text").assert_exit(3, &["in/integer", "--include"]);
    assert_eq!(sandbox.run("in --column text --ignore-errors").expect_stdout(), "fox\t1\n");
}

#[test]
fn a_dictionary_page_offset_of_zero_is_ignored() {
    let mut file = create_shard("red fox\nred", Compression::UNCOMPRESSED);
    let footer_offset = get_footer_offset(&file);
    let footer = ParquetMetaDataReader::decode_metadata(&file[footer_offset..file.len() - 8]);
    let mut footer = footer.unwrap().into_builder();
    let mut row_groups = footer.take_row_groups();
    for chunk in row_groups[0].columns_mut() {
        let builder = chunk.clone().into_builder();
        let builder = builder.set_data_page_offset(chunk.byte_range().0 as i64);
        *chunk = builder.set_dictionary_page_offset(Some(0)).build().unwrap();
    }
    file.truncate(footer_offset);
    let footer = footer.set_row_groups(row_groups).build();
    ParquetMetaDataWriter::new(&mut file, &footer).finish().unwrap();
    let run = Sandbox::new().write("shard", file).run("shard --column text");
    assert_eq!(run.expect_stdout(), "fox\t1\nred\t2\n");
}

#[test]
fn the_footer_is_not_read_again_for_each_split() {
    let words: Vec<_> = (0..1000).map(|index| format!("w{index}")).collect();
    let padding = "x".repeat(10_000);
    let create_group = |word| vec![create_chunk(&[&padding]), create_chunk(&[word])];
    let fields = "required binary padding (UTF8); required binary text (UTF8);";
    let row_groups = words.iter().map(|word| create_group(word)).collect();
    let file = write_parquet(fields, Compression::UNCOMPRESSED, row_groups);
    assert!(file.len() > 8 << 20, "too small to be divided");
    let sandbox = Sandbox::new();
    let run = sandbox.write("shard", &file).run("shard --column text --stats-json stats");
    assert_eq!(run.expect_stdout(), format_tsv(&count_words(&words.join(" "))));
    let stats: serde_json::Value = serde_json::from_str(&sandbox.read("stats")).unwrap();
    let footer_size = (file.len() - get_footer_offset(&file)) as u64;
    assert!(stats["bytes"].as_u64().unwrap() < footer_size);
}

#[test]
fn an_encrypted_column_is_rejected_by_name() {
    // With a plaintext footer, an encrypted column chunk starts with the length of a module.
    let mut file = create_shard("fox", Compression::UNCOMPRESSED);
    file[4..8].copy_from_slice(&46_u32.to_le_bytes());
    let sandbox = Sandbox::new();
    sandbox.write("shard", file).run("shard --column copy").assert_exit(3, &["encrypted Parquet"]);
    assert_eq!(sandbox.run("shard --column text").expect_stdout(), "fox\t1\n");
}
