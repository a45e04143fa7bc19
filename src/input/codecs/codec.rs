//! The compression formats, and their detection.

use std::path::Path;

use super::members::{SKIPPABLE_HEADER_SIZE, parse_skippable_length};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Bzip2,
    Zstd,
    Xz,
    Lz4,
    Zlib,
    HadoopSnappy,
    HadoopLz4,
}

struct CodecSignature {
    codec: Codec,
    extension: &'static str,
    magic: &'static [u8],
}

const LZ4_MAGIC: &[u8] = b"\x04\x22\x4d\x18";

const SIGNATURES: [CodecSignature; 5] = [
    CodecSignature { codec: Codec::Gzip, extension: "gz", magic: b"\x1f\x8b" },
    CodecSignature { codec: Codec::Bzip2, extension: "bz2", magic: b"BZh" },
    CodecSignature { codec: Codec::Zstd, extension: "zst", magic: b"\x28\xb5\x2f\xfd" },
    CodecSignature { codec: Codec::Xz, extension: "xz", magic: b"\xfd7zXZ\0" },
    CodecSignature { codec: Codec::Lz4, extension: "lz4", magic: LZ4_MAGIC },
];

impl Codec {
    /// Returns the codec of a file that starts with `head`. If `is_text` returns true, only an
    /// extension and a magic number that agree identify a codec.
    pub fn detect(path: &Path, head: &[u8], is_text: impl FnOnce() -> bool) -> Option<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        // The extension also identifies a file that is truncated within its magic number.
        let by_extension = SIGNATURES.iter().find(|signature| {
            extension == signature.extension
                && (head.starts_with(signature.magic) || signature.magic.starts_with(head))
        });
        if let Some(signature) = by_extension {
            return Some(signature.codec);
        }
        let by_magic = SIGNATURES.iter().find(|signature| {
            head.starts_with(signature.magic) && signature.codec.has_valid_header(head)
        });
        let codec = match (by_magic, extension.to_str()) {
            (Some(signature), _) => signature.codec,
            _ if parse_skippable_length(head).is_some() => {
                Self::detect_after_skippable_frames(head, extension == "lz4")
            }
            (_, Some("deflate")) => Self::Zlib,
            (_, Some("snappy")) => Self::HadoopSnappy,
            (_, Some("lz4")) => Self::HadoopLz4,
            _ => return None,
        };
        (head.is_empty() || !is_text()).then_some(codec)
    }

    /// Whether `path` has the extension of a codec that has a magic number.
    pub fn matches_extension(path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default();
        SIGNATURES.iter().any(|signature| extension == signature.extension)
    }

    /// Text in another encoding may start with "BZh", so a block or trailer must follow it.
    fn has_valid_header(self, head: &[u8]) -> bool {
        self != Self::Bzip2 || matches!(head.get(4..10), Some(b"1AY&SY" | b"\x17rE8P\x90"))
    }

    fn detect_after_skippable_frames(mut head: &[u8], has_lz4_extension: bool) -> Self {
        while let Some(length) = parse_skippable_length(head) {
            head = head.get(SKIPPABLE_HEADER_SIZE + length as usize..).unwrap_or_default();
        }
        let is_lz4 =
            head.starts_with(LZ4_MAGIC) || has_lz4_extension && head.len() < LZ4_MAGIC.len();
        if is_lz4 { Self::Lz4 } else { Self::Zstd }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Bzip2 => "bzip2",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Lz4 => "lz4",
            Self::Zlib => "zlib",
            Self::HadoopSnappy => "Hadoop snappy",
            Self::HadoopLz4 => "Hadoop lz4",
        }
    }

    pub(super) fn magic(self) -> Option<&'static [u8]> {
        SIGNATURES.iter().find(|signature| signature.codec == self).map(|signature| signature.magic)
    }
}
