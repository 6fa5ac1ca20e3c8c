//! Whether anything uses a device.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{Dev, makedev};

use super::Device;
use super::device::{SYSFS, names, number_of, text};

/// Says how, if the device, one of its partitions or the disk that it is part of is in use.
pub(crate) fn in_use(device: &Device) -> Option<String> {
    let mounts = slipway_system::mounts::read().unwrap_or_default();
    let mut numbers = Vec::new();
    for name in [&device.name].into_iter().chain(&device.partitions) {
        let (own, it) =
            (Path::new(SYSFS).join(name), if *name == device.name { "it" } else { name });
        let number = text(own.join("dev"));
        if let Some(mount) = mounts.iter().find(|mount| mount.device == number) {
            return Some(format!("{it} is mounted at {}", mount.mount_point.display()));
        }
        if let Some(holder) = names(&own.join("holders")).first() {
            return Some(format!("{it} is held by {holder}"));
        }
        numbers.extend(parse(&number));
    }
    numbers.extend(device.parent.iter().filter_map(|it| parse(&text(format!("{SYSFS}/{it}/dev")))));
    // None of these three shows in the others.
    looped(&numbers).or_else(|| opened(&numbers)).or_else(|| match open(device, Access::Claim) {
        Ok(_) => None,
        Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
            Some("it is held by the kernel or by a program".to_owned())
        }
        Err(error) => Some(format!("it cannot be opened: {error}")),
    })
}

fn parse(number: &str) -> Option<Dev> {
    let (major, minor) = number.split_once(':')?;
    Some(makedev(major.parse().ok()?, minor.parse().ok()?))
}

fn is_among(numbers: &[Dev], path: &Path) -> bool {
    number_of(path).is_some_and(|it| numbers.contains(&it))
}

fn looped(numbers: &[Dev]) -> Option<String> {
    let backs = |name: &String| {
        is_among(numbers, text(format!("{SYSFS}/{name}/loop/backing_file")).as_ref())
    };
    names(Path::new(SYSFS)).into_iter().find(backs).map(|name| format!("it is held by {name}"))
}

fn opened(numbers: &[Dev]) -> Option<String> {
    let own = std::process::id();
    let others = names(Path::new("/proc"))
        .into_iter()
        .filter(|it| it.parse().is_ok_and(|pid: u32| pid != own));
    others.into_iter().find_map(|pid| {
        let mut files = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
        files.any(|it| is_open_device(numbers, &it.path())).then(|| {
            format!("it is held open by {} (process {pid})", text(format!("/proc/{pid}/comm")))
        })
    })
}

/// The check asks no file server, which may never answer.
fn is_open_device(numbers: &[Dev], descriptor: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};
    statx(CWD, descriptor, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE).is_ok_and(|it| {
        FileType::from_raw_mode(it.stx_mode.into()) == FileType::BlockDevice
            && numbers.contains(&makedev(it.stx_rdev_major, it.stx_rdev_minor))
    })
}

/// But for a plain read, nobody can mount or assemble the device meanwhile.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Claim,
    Write,
}

/// Opens the device for direct I/O, which bypasses the page cache.
pub(crate) fn open(device: &Device, access: Access) -> io::Result<File> {
    let (mut options, exclusive) =
        (File::options(), if access == Access::Read { 0 } else { libc::O_EXCL });
    options.read(true).write(access == Access::Write).custom_flags(exclusive | libc::O_DIRECT);
    let mut file = options.open(device.path())?;
    // A name is soon given to the next disk that is plugged in.
    let length = io::Seek::seek(&mut file, io::SeekFrom::End(0))?;
    if length != device.bytes || !Device::all().iter().any(|it| it.is_same_as(device)) {
        return Err(io::Error::other("another device has taken its name"));
    }
    Ok(file)
}

impl Device {
    fn is_same_as(&self, other: &Self) -> bool {
        (self.number, &self.ids, &self.place) == (other.number, &other.ids, &other.place)
    }
}
