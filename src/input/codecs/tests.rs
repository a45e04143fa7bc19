//! Parallel decompression gives the same bytes, or an error, as sequential decompression.

use std::io::{self, Read, Write};

use fastrand::Rng;
use liblzma::stream::Check;

use super::{Codec, create_decoder};

fn read_all(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map(|_| bytes)
}

fn try_decompress(codec: Codec, compressed: &[u8], threads: usize) -> Option<Vec<u8>> {
    read_all(create_decoder(codec, Box::new(compressed), threads).ok()?).ok()
}

fn compress(codec: Codec, bytes: &[u8]) -> Vec<u8> {
    let compressed = match codec {
        Codec::Gzip => read_all(flate2::read::GzEncoder::new(bytes, flate2::Compression::none())),
        Codec::Bzip2 => read_all(bzip2::read::BzEncoder::new(bytes, bzip2::Compression::fast())),
        Codec::Xz => {
            let mut builder = liblzma::stream::MtStreamBuilder::new();
            let stream = builder
                .threads(2)
                .preset(0)
                .block_size(100_000)
                .check(Check::Crc32)
                .encoder()
                .unwrap();
            read_all(liblzma::read::XzEncoder::new_stream(bytes, stream))
        }
        _ => {
            let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
            encoder.include_checksum(true).and_then(|()| encoder.write_all(bytes)).unwrap();
            encoder.finish()
        }
    };
    compressed.unwrap()
}

fn generate_random_bytes(length: usize, random: &mut Rng) -> Vec<u8> {
    std::iter::repeat_with(|| random.u8(..)).take(length).collect()
}

#[test]
fn parallel_decoding_matches_sequential_for_valid_truncated_and_corrupt_files() {
    let mut random = Rng::with_seed(3);
    let bytes = generate_random_bytes(900_000, &mut random);
    for codec in [Codec::Gzip, Codec::Zstd, Codec::Bzip2, Codec::Xz] {
        let members: Vec<_> = bytes.chunks(280_000).map(|part| compress(codec, part)).collect();
        let file = [members.concat(), compress(codec, b"")].concat();
        assert!(try_decompress(codec, &file, 3).as_ref() == Some(&bytes), "{codec:?}");
        let first = members[0].len();
        let truncated_lengths =
            (first - 12..first + 12).step_by(4).chain([file.len() / 2, file.len() - 1]);
        for length in truncated_lengths {
            let expected = (length == first).then(|| bytes[..280_000].to_vec());
            assert!(try_decompress(codec, &file[..length], 3) == expected, "{codec:?} {length}");
        }
        for index in [first / 2, first - 2, first + 1, file.len() - 1000] {
            let mut damaged = file.clone();
            damaged[index] ^= 16;
            assert!(try_decompress(codec, &damaged, 3).is_none(), "{codec:?} {index}");
        }
    }
}

#[test]
fn a_false_header_or_a_huge_member_falls_back_to_sequential_decoding() {
    let mut random = Rng::with_seed(4);
    for codec in [Codec::Gzip, Codec::Zstd] {
        let plain = generate_random_bytes(300_000, &mut random);
        let with_inner_header = [&plain[..], &compress(codec, b"inner"), &plain].concat();
        let huge = [generate_random_bytes(300_000, &mut random), vec![0; 30 << 20]].concat();
        for unusual in [with_inner_header, huge] {
            let parts = [&plain[..], &unusual, &plain, &plain];
            let compressed: Vec<_> = parts.iter().flat_map(|part| compress(codec, part)).collect();
            assert!(try_decompress(codec, &compressed, 2) == Some(parts.concat()), "{codec:?}");
        }
    }
}

#[test]
fn bzip2_accepts_a_magic_number_within_a_block_and_any_padding() {
    // A block header has a bitmap of the used byte values: a bit per group of 16, then one per value.
    let is_set = |bits: u16, index: u8| bits << index & 0x8000 != 0;
    let groups = (0..16).filter(|&index| is_set(0x3141, index));
    let used = groups.zip([0x5926, 0x5359, 1, 1, 1]).flat_map(|(group, bits)| {
        (0..16).filter(move |&index| is_set(bits, index)).map(move |index| 16 * group + index)
    });
    let bytes = used.collect::<Vec<u8>>().repeat(20_000);
    let stream = compress(Codec::Bzip2, &bytes);
    let compressed = [&stream[..], &vec![0; 9 << 20], &stream, &[0; 7]].concat();
    assert!(try_decompress(Codec::Bzip2, &compressed, 2) == Some(bytes.repeat(2)));
}
