//! Files that concatenate several members, streams or frames, possibly with padding between them.

use std::io::{self, BufRead, BufReader, Read};

use crate::input::storage::backend::Reader;

/// The magic number and the length field of a zstd or lz4 skippable frame.
pub const SKIPPABLE_HEADER_SIZE: usize = 8;

type CompressedInput<'a> = BufReader<Reader<'a>>;

/// Reads one member, stream or frame after another.
pub struct MemberSequence<'a, D> {
    /// `Some` between two members. Within a member, `decoder` owns the input.
    input: Option<CompressedInput<'a>>,
    decoder: Option<D>,
    skip_padding: fn(&mut CompressedInput) -> io::Result<()>,
    create_decoder: Box<dyn Fn(CompressedInput<'a>) -> io::Result<D> + Send + 'a>,
    into_input: fn(D) -> CompressedInput<'a>,
}

impl<'a, D: Read + Send + 'a> MemberSequence<'a, D> {
    pub fn create_reader(
        compressed: CompressedInput<'a>,
        skip_padding: fn(&mut CompressedInput) -> io::Result<()>,
        create_decoder: impl Fn(CompressedInput<'a>) -> io::Result<D> + Send + 'a,
        into_input: fn(D) -> CompressedInput<'a>,
    ) -> Reader<'a> {
        let create_decoder = Box::new(create_decoder);
        Box::new(Self {
            input: Some(compressed),
            decoder: None,
            skip_padding,
            create_decoder,
            into_input,
        })
    }
}

impl<D: Read> Read for MemberSequence<'_, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(mut compressed) = self.input.take() {
                (self.skip_padding)(&mut compressed)?;
                if !compressed.fill_buf()?.is_empty() {
                    self.decoder = Some((self.create_decoder)(compressed)?);
                }
            }
            let Some(decoder) = &mut self.decoder else { return Ok(0) };
            let length = decoder.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            self.input = self.decoder.take().map(self.into_input);
        }
    }
}

/// Tape drives and some archivers pad a file with zeros to a whole block.
pub fn skip_zeros(compressed: &mut CompressedInput) -> io::Result<()> {
    while let zeros @ 1.. = compressed.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
        compressed.consume(zeros);
    }
    Ok(())
}

pub fn skip_frames(compressed: &mut CompressedInput) -> io::Result<()> {
    while let [0x50..=0x5f, ..] = compressed.fill_buf()? {
        let mut header = [0; SKIPPABLE_HEADER_SIZE];
        compressed.read_exact(&mut header)?;
        let length =
            parse_skippable_length(&header).ok_or_else(|| io::Error::other("an unknown frame"))?;
        io::copy(
            &mut EofIsError { compressed: &mut *compressed }.take(length.into()),
            &mut io::sink(),
        )?;
    }
    Ok(())
}

pub fn parse_skippable_length(bytes: &[u8]) -> Option<u32> {
    let [0x50..=0x5f, 0x2a, 0x4d, 0x18, length @ ..] = bytes else { return None };
    length.first_chunk().copied().map(u32::from_le_bytes)
}

/// Fails at EOF, so that a truncation between two blocks is not taken for the end of a frame.
pub struct EofIsError<R> {
    pub compressed: R,
}

impl<R: Read> Read for EofIsError<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.compressed.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("it ends within a frame")),
            length => Ok(length),
        }
    }
}
