//! Parses a tar stream.
//!
//! The `tar` crate's entries borrow their archive, so its reader cannot be suspended between two
//! chunks and resumed by another thread. Only its header parsing is used.

use std::io::{self, BufReader, Read};
use std::sync::{Arc, Mutex};

use tar::{EntryType, GnuExtSparseHeader, Header, PaxExtensions};

use super::member::{ArchiveReader, Member, MemberKind, convert_to_path};
use crate::error::InputProblem;
use crate::input::storage::Reader;
use crate::parallel::lock;

const BLOCK_SIZE: usize = 512;

/// The limit for a GNU long name, or for the PAX attributes of one member.
const MAX_EXTENSION_SIZE: u64 = 4 << 20;

/// The v7 format has no signature, so the checksum of the first header decides.
pub fn is_tar(head: &[u8]) -> bool {
    head.first_chunk().is_some_and(|block| block.contains(&0) && parse_header(block).is_some())
}

/// Returns `None` if the checksum is wrong.
fn parse_header(block: &[u8; BLOCK_SIZE]) -> Option<&Header> {
    let header = Header::from_byte_slice(block);
    let stored_checksum = header.cksum().ok()?;
    let mut recomputed = header.clone();
    recomputed.set_cksum();
    (recomputed.cksum().ok()? == stored_checksum).then_some(header)
}

pub struct TarReader<'a> {
    content: MemberContent<'a>,
    /// The bytes after the current member that fill its last block.
    padding_size: u64,
}

/// Values from the GNU and PAX extension headers that override the next member's header.
#[derive(Default)]
struct HeaderOverrides {
    name: Option<Vec<u8>>,
    link_target: Option<Vec<u8>>,
    size: Option<u64>,
    is_sparse: bool,
    /// The real name of a PAX sparse member, whose header has a generated one.
    sparse_name: Option<Vec<u8>>,
}

impl<'a> TarReader<'a> {
    pub fn new(stream: Reader<'a>) -> Self {
        let stream = BufReader::with_capacity(64 << 10, stream).take(0);
        Self { content: MemberContent { stream: Arc::new(Mutex::new(stream)) }, padding_size: 0 }
    }

    /// Zero blocks end an archive, and another archive may follow them.
    fn read_header(&mut self) -> Result<Option<Header>, InputProblem> {
        self.content.skip_rest()?;
        self.content.set_limit(self.padding_size);
        self.content.skip_rest()?;
        let mut has_end_marker = false;
        loop {
            let mut block = Vec::with_capacity(BLOCK_SIZE);
            lock(&self.content.stream).get_mut().take(BLOCK_SIZE as u64).read_to_end(&mut block)?;
            let is_zero = block.iter().all(|&byte| byte == 0);
            match block.first_chunk() {
                None if has_end_marker && is_zero => return Ok(None),
                None => return Err(create_damage_error("it has no end-of-archive marker")),
                Some(_) if is_zero => has_end_marker = true,
                Some(block) => {
                    let header = parse_header(block)
                        .ok_or_else(|| create_damage_error("a header's checksum is wrong"))?;
                    return Ok(Some(header.clone()));
                }
            }
        }
    }

    fn begin_content(&mut self, size: u64) {
        self.content.set_limit(size);
        self.padding_size = size.wrapping_neg() % BLOCK_SIZE as u64;
    }

    fn read_extension(&mut self, size: u64) -> Result<Vec<u8>, InputProblem> {
        if size > MAX_EXTENSION_SIZE {
            return Err(create_damage_error("an extension header is over 4 MiB"));
        }
        self.begin_content(size);
        let mut extension = Vec::new();
        self.content.read_to_end(&mut extension)?;
        Ok(extension)
    }

    /// The sparse map of a GNU member may continue in blocks that its size does not include.
    fn skip_sparse_map(&mut self, header: &Header) -> io::Result<()> {
        let mut is_extended = header.as_gnu().is_some_and(|header| header.is_extended());
        while is_extended {
            let mut block = GnuExtSparseHeader::new();
            self.content.set_limit(BLOCK_SIZE as u64);
            self.content.read_exact(block.as_mut_bytes())?;
            is_extended = block.is_extended();
        }
        Ok(())
    }
}

impl<'a> ArchiveReader<'a> for TarReader<'a> {
    fn next_member(&mut self) -> Result<Option<Member>, InputProblem> {
        let mut overrides = HeaderOverrides::default();
        while let Some(header) = self.read_header()? {
            let size = header.entry_size().map_err(create_damage_error)?;
            match header.entry_type() {
                EntryType::GNULongName => overrides.name = Some(self.read_extension(size)?),
                EntryType::GNULongLink => overrides.link_target = Some(self.read_extension(size)?),
                EntryType::XHeader => overrides.add_pax_attributes(&self.read_extension(size)?)?,
                EntryType::XGlobalHeader => self.begin_content(size),
                entry_type => {
                    if entry_type.is_gnu_sparse() {
                        overrides.is_sparse = true;
                        self.skip_sparse_map(&header)?;
                    }
                    self.begin_content(overrides.size.unwrap_or(size));
                    return Ok(Some(overrides.create_member(&header)));
                }
            }
        }
        Ok(None)
    }

    fn open_member(&mut self) -> Result<Reader<'a>, InputProblem> {
        Ok(Box::new(self.content.clone()))
    }
}

impl HeaderOverrides {
    fn add_pax_attributes(&mut self, extension: &[u8]) -> Result<(), InputProblem> {
        for attribute in PaxExtensions::new(extension).flatten() {
            let value = attribute.value_bytes();
            self.is_sparse |= attribute.key_bytes().starts_with(b"GNU.sparse.");
            match attribute.key_bytes() {
                b"path" => self.name = Some(value.into()),
                b"linkpath" => self.link_target = Some(value.into()),
                b"GNU.sparse.name" => self.sparse_name = Some(value.into()),
                b"size" => {
                    let digits = attribute.value().map_err(create_damage_error)?;
                    self.size = Some(digits.parse().map_err(create_damage_error)?);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn create_member(self, header: &Header) -> Member {
        let target = self.link_target.or_else(|| header.link_name_bytes().map(Vec::from));
        let target = convert_to_path(target.unwrap_or_default().trim_suffix(b"\0")).to_path_buf();
        let kind = match header.entry_type() {
            _ if self.is_sparse => MemberKind::Unsupported { description: "a sparse file".into() },
            EntryType::Directory => MemberKind::Directory,
            EntryType::Link => MemberKind::HardLink { target },
            EntryType::Symlink => MemberKind::SymbolicLink { target },
            EntryType::Char | EntryType::Block | EntryType::Fifo => MemberKind::Special,
            EntryType::Regular | EntryType::Continuous => MemberKind::File,
            other => match other.as_byte() {
                // GNU's directory listing of an incremental dump, and its volume label.
                b'D' => MemberKind::Directory,
                b'V' => MemberKind::Special,
                flag => MemberKind::Unsupported {
                    description: format!("of the tar type '{}'", flag.escape_ascii()),
                },
            },
        };
        let name = self.sparse_name.or(self.name).unwrap_or_else(|| header.path_bytes().into());
        Member::new(name.trim_suffix(b"\0"), kind)
    }
}

/// The archive's stream, limited to the rest of the current member.
#[derive(Clone)]
struct MemberContent<'a> {
    stream: Arc<Mutex<io::Take<BufReader<Reader<'a>>>>>,
}

impl MemberContent<'_> {
    fn set_limit(&self, size: u64) {
        lock(&self.stream).set_limit(size);
    }

    fn skip_rest(&mut self) -> io::Result<()> {
        io::copy(self, &mut io::sink()).map(drop)
    }
}

impl Read for MemberContent<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut stream = lock(&self.stream);
        match stream.read(buffer)? {
            0 if stream.limit() > 0 && !buffer.is_empty() => {
                Err(create_damage_error("it ends within a member").into())
            }
            length => Ok(length),
        }
    }
}

fn create_damage_error(cause: impl std::fmt::Display) -> InputProblem {
    InputProblem::damaged("tar", cause)
}
