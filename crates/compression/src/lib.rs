//! Reading a stream whatever it is compressed with.

use std::cell::Cell;
use std::io::{self, BufReader, Cursor, Read};
use std::rc::Rc;

const BUFFER_BYTES: usize = 1 << 18;
/// An xz header says how much memory to set aside. zstd has such a limit of its own.
const MAX_XZ_KIB: u32 = 256 << 10;

/// Whether [`decode`] would change a stream that starts so.
pub fn is_compressed(start: &[u8]) -> bool {
    matches!(
        start,
        [0x1f, 0x8b, ..]
            | [0x28, 0xb5, 0x2f, 0xfd, ..]
            | [0xfd, b'7', b'z', b'X', b'Z', 0, ..]
            | [b'B', b'Z', b'h', ..]
    )
}

/// Goes by the first bytes. A stream that is not gzip, zstd, xz or bzip2 passes unchanged.
pub fn decode<'a>(mut stream: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let mut magic = Vec::new();
    (&mut stream).take(6).read_to_end(&mut magic)?;
    let whole = BufReader::with_capacity(BUFFER_BYTES, Cursor::new(magic.clone()).chain(stream));
    let decoder: Box<dyn Read + 'a> = match magic.as_slice() {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(whole)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(whole)?),
        b"\xfd7zXZ\0" => Box::new(lzma_rust2::XzReader::new_mem_limit(whole, true, MAX_XZ_KIB)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(whole)),
        _ => Box::new(whole),
    };
    Ok(BufReader::with_capacity(BUFFER_BYTES, decoder))
}

/// This reader fails with the message `limit` once `room` bytes have been read. Its owner may refill `room`.
pub struct Metered<R> {
    pub inner: R,
    pub room: Rc<Cell<u64>>,
    pub limit: &'static str,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.room.get() == 0 {
            return Err(io::Error::other(self.limit));
        }
        let count = self.inner.read(buffer)?;
        self.room.set(self.room.get().saturating_sub(count as u64));
        Ok(count)
    }
}
