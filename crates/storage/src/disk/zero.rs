//! Zeroing a device in full, and seeing that it is.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{FallocateFlags, fallocate};

const STEP: usize = 8 << 20;
/// Direct I/O needs its memory aligned to the device's blocks.
const ALIGNMENT: usize = 1 << 16;

struct Steps<'a> {
    file: &'a File,
    bytes: u64,
    buffer: Vec<u8>,
}

impl<'a> Steps<'a> {
    fn new(file: &'a File, bytes: u64) -> Self {
        Self { file, bytes, buffer: vec![0; STEP + ALIGNMENT] }
    }

    fn buffer(&mut self, at: u64) -> &mut [u8] {
        let start = self.buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        let length = usize::try_from(self.bytes - at).map_or(STEP, |left| left.min(STEP));
        &mut self.buffer[start..start + length]
    }

    fn is_zero(&mut self, at: u64) -> io::Result<bool> {
        static ZEROS: [u8; ALIGNMENT] = [0; ALIGNMENT];

        let (file, buffer) = (self.file, self.buffer(at));
        file.read_exact_at(buffer, at)?;
        Ok(buffer.chunks(ALIGNMENT).all(|it| *it == ZEROS[..it.len()]))
    }

    /// The device's own command is far quicker, but is believed only as far as a read agrees.
    fn zero(&mut self, at: u64) -> io::Result<()> {
        let (file, length) = (self.file, self.buffer(at).len() as u64);
        let unmapped =
            fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, at, length);
        if unmapped.is_ok() && self.is_zero(at)? {
            return Ok(());
        }
        self.buffer(at).fill(0);
        file.write_all_at(self.buffer(at), at)?;
        match self.is_zero(at)? {
            true => Ok(()),
            false => Err(io::Error::other(format!("the zeros at byte {at} do not read back"))),
        }
    }
}

/// Signatures are at the ends, so those come last: half a wipe never looks like an empty disk.
pub(crate) fn wipe(file: &File, bytes: u64) -> io::Result<()> {
    let mut steps = Steps::new(file, bytes);
    let is_end = |at: &u64| *at == 0 || bytes - at <= 2 * STEP as u64;
    for ends in [false, true] {
        (0..bytes)
            .step_by(STEP)
            .filter(|at| is_end(at) == ends)
            .try_for_each(|at| steps.zero(at))?;
        file.sync_all()?;
    }
    Ok(())
}

/// Has the kernel read the partition table again, which a wipe has emptied.
#[expect(unsafe_code, reason = "no safe wrapper has this request")]
pub(crate) fn drop_partitions(file: &File, device: &super::Device) -> io::Result<()> {
    const REREAD: rustix::ioctl::Opcode = rustix::ioctl::opcode::none(0x12, 95);

    if device.partitions.is_empty() {
        return Ok(());
    }
    // SAFETY: BLKRRPART has no argument.
    Ok(unsafe { rustix::ioctl::ioctl(file, rustix::ioctl::NoArg::<REREAD>::new()) }?)
}

/// Where there is something other than zeros. It looks at `likely` first, and fails once `is_cancelled`.
pub(crate) fn find_data(
    file: &File,
    bytes: u64,
    likely: u64,
    is_cancelled: impl Fn() -> bool,
) -> io::Result<Option<u64>> {
    let mut steps = Steps::new(file, bytes);
    for at in [likely].into_iter().filter(|at| *at < bytes).chain((0..bytes).step_by(STEP)) {
        if is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        if !steps.is_zero(at)? {
            return Ok(Some(at));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_an_uneven_length_is_looked_at_and_zeroed() {
        let (file, bytes) = (tempfile::tempfile().unwrap(), 4 * STEP as u64 + 512);
        file.set_len(bytes).unwrap();
        for at in [bytes - 1, 2 * STEP as u64 - 1, 0] {
            file.write_all_at(b"x", at).unwrap();
            assert_eq!(find_data(&file, bytes, 0, || false).unwrap(), Some(at - at % STEP as u64));
        }
        wipe(&file, bytes).unwrap();
        assert_eq!(
            (find_data(&file, bytes, 0, || false).unwrap(), file.metadata().unwrap().len()),
            (None, bytes)
        );
        assert!(find_data(&file, bytes, 0, || true).is_err(), "a cancelled read proves nothing");
    }
}
