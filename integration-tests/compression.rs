//! A compressed input is read completely, or is an error.

use std::io::{Read, Write};

use crate::support::{Sandbox, count_words, format_tsv, generate_distinct_words};

type Compressor = fn(&[u8]) -> Vec<u8>;

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn compress_lz4_frame(text: &[u8]) -> Vec<u8> {
    let frame = lz4_flex::frame::FrameInfo::new().content_checksum(true);
    let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

/// Returns one block of two segments.
fn compress_hadoop_block(text: &[u8], compress: Compressor) -> Vec<u8> {
    let length = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes().to_vec();
    let segments = text
        .chunks(text.len() / 2 + 1)
        .map(compress)
        .flat_map(|segment| [length(&segment), segment]);
    std::iter::once(length(text)).chain(segments).flatten().collect()
}

/// File names and their compressors. A name without an extension is detected by content.
const CODECS: [(&str, Compressor); 8] = [
    ("gzip", |text| read_all(flate2::read::GzEncoder::new(text, Default::default()))),
    ("bzip2", |text| read_all(bzip2::read::BzEncoder::new(text, Default::default()))),
    ("zstd", |text| zstd::encode_all(text, 1).unwrap()),
    ("xz", |text| read_all(liblzma::read::XzEncoder::new(text, 1))),
    ("lz4", compress_lz4_frame),
    ("a.deflate", |text| read_all(flate2::read::ZlibEncoder::new(text, Default::default()))),
    ("a.SNAPPY", |text| {
        compress_hadoop_block(text, |segment| {
            snap::raw::Encoder::new().compress_vec(segment).unwrap()
        })
    }),
    ("a.lz4", |text| compress_hadoop_block(text, lz4_flex::block::compress)),
];

#[test]
fn every_member_is_read_and_a_word_may_span_two() {
    let sandbox = Sandbox::new();
    let text = generate_distinct_words(60_000);
    let (first, second) = text.as_bytes().split_at(300_003);
    for (name, compress) in CODECS {
        sandbox.write(name, [compress(first), compress(b""), compress(second)].concat());
        assert!(sandbox.run(name).expect_stdout() == format_tsv(&count_words(&text)), "{name}");
    }
}

#[test]
fn truncation_anywhere_is_an_error() {
    let sandbox = Sandbox::new();
    for (name, compress) in CODECS {
        let compressed = compress(generate_distinct_words(300).as_bytes());
        for length in [
            20,
            compressed.len() / 2,
            compressed.len() - 8,
            compressed.len() - 4,
            compressed.len() - 1,
        ] {
            let run = sandbox.write(name, &compressed[..length]).run(&format!("{name} --lossy"));
            assert_eq!(run.assert_exit(3, &[name, "truncated or damaged"]).stdout, "", "{length}");
        }
        let twice = [&compressed[..], &compressed[..3]].concat();
        sandbox.write(name, twice).run(name).assert_exit(3, &["truncated or damaged"]);
    }
}

#[test]
fn corruption_is_an_error_if_the_format_has_a_checksum() {
    let sandbox = Sandbox::new();
    for (name, compress) in CODECS
        .into_iter()
        .filter(|(name, _)| ["gzip", "bzip2", "xz", "lz4", "a.deflate"].contains(name))
    {
        let mut bytes = compress(generate_distinct_words(300).as_bytes());
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        sandbox
            .write(name, bytes)
            .run(&format!("{name} --lossy"))
            .assert_exit(3, &["truncated or damaged"]);
    }
}

#[test]
fn content_takes_precedence_over_the_extension() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.write("plain.bz2", "a a").run("plain.bz2").expect_stdout(), "a\t2\n");
    assert_eq!(
        sandbox.write("real.lz4", compress_lz4_frame(b"a a")).run("real.lz4").expect_stdout(),
        "a\t2\n"
    );
    let [(_, gzip), _, (_, zstd), ..] = CODECS;
    assert_eq!(sandbox.run_with_stdin(gzip(&zstd(b"a a")), "").expect_stdout(), "a\t2\n");
    sandbox.write("empty.gz", "").run("empty.gz").assert_exit(3, &["truncated"]);
}

#[test]
fn padding_and_skippable_frames_are_skipped() {
    let sandbox = Sandbox::new();
    let zeros = vec![0; 200_000];
    let skippable = b"\x53\x2a\x4d\x18\x03\0\0\0abc";
    for (name, compress) in CODECS {
        let member = compress(b"sea ");
        let stored = match name {
            "gzip" | "bzip2" => [&member[..], &member, &zeros].concat(),
            "lz4" | "zstd" => [skippable, &member[..], skippable, &member, skippable].concat(),
            _ => continue,
        };
        assert_eq!(sandbox.run_with_stdin(&stored, "").expect_stdout(), "sea\t2\n", "{name}");
        sandbox
            .run_with_stdin([&stored[..], &skippable[..10]].concat(), "")
            .assert_exit(3, &["truncated or damaged"]);
    }
}
