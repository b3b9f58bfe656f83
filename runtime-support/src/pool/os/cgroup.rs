//! Finds how many CPUs' worth of time the process's control groups allow.

use core::ffi::CStr;

/// Reads as much of a file as fits in a buffer.
pub(super) trait Read: for<'a> Fn(&CStr, &'a mut [u8]) -> Option<&'a [u8]> {}
impl<F: for<'a> Fn(&CStr, &'a mut [u8]) -> Option<&'a [u8]>> Read for F {}

const PATH_MAX: usize = 4096;

/// The least quota of the process's groups and their ancestors, in version 1 or 2. It rounds down,
/// since one more spinning thread would get the whole group throttled.
pub(super) fn cpu_limit(read: &impl Read) -> Option<usize> {
    let mut buffer = [0; 4 * PATH_MAX];
    let lines = read(c"/proc/self/cgroup", &mut buffer)?.split(|&byte| byte == b'\n');
    lines.filter_map(|line| hierarchy_limit(read, line)).min().map(|cpus| cpus.max(1))
}

/// `line` is `number:controllers:path`. A container mounts its own group as the root, where the
/// longer paths do not exist.
fn hierarchy_limit(read: &impl Read, line: &[u8]) -> Option<usize> {
    let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
    let controllers = fields.next()?;
    let path = fields.next()?;
    let has_cpu = controllers.split(|&byte| byte == b',').any(|name| name == b"cpu");
    let ends = (0..=path.len()).filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/'));
    let limits = ends.filter_map(|end| {
        let group = path.get(..end)?;
        if controllers.is_empty() {
            let file = [b"/sys/fs/cgroup", group, b"/cpu.max"];
            let quota = number(read, file, 0)?;
            quota.checked_div(number(read, file, 1)?)
        } else if has_cpu {
            let setting = |name| number(read, [b"/sys/fs/cgroup/cpu", group, name], 0);
            setting(b"/cpu.cfs_quota_us")?.checked_div(setting(b"/cpu.cfs_period_us")?)
        } else {
            None
        }
    });
    limits.min()
}

/// One word of a file, if it is a number. No limit is written `max` or `-1`.
fn number(read: &impl Read, path: [&[u8]; 3], position: usize) -> Option<usize> {
    let mut joined = [0; PATH_MAX];
    let mut buffer = [0; 64];
    joined.iter_mut().zip(path.into_iter().flatten()).for_each(|(to, &from)| *to = from);
    let text = read(CStr::from_bytes_until_nul(&joined).ok()?, &mut buffer)?;
    str::from_utf8(text).ok()?.split_ascii_whitespace().nth(position)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(groups: &str, files: &[(&str, &str)]) -> Option<usize> {
        fn as_reader(read: impl for<'a> Fn(&CStr, &'a mut [u8]) -> Option<&'a [u8]>) -> impl Read {
            read
        }
        cpu_limit(&as_reader(|path, buffer| {
            let text = match path.to_str().unwrap().strip_prefix("/sys/fs/cgroup/") {
                Some(name) => files.iter().find(|file| file.0 == name)?.1,
                None => groups,
            };
            buffer[..text.len()].copy_from_slice(text.as_bytes());
            Some(&buffer[..text.len()])
        }))
    }

    #[test]
    fn version_2_takes_the_tightest_ancestor() {
        let files = [("a/b/cpu.max", "max 100000\n"), ("a/cpu.max", "350000 100000\n"), ("cpu.max", "8 1\n")];
        assert_eq!(limit("0::/a/b\n", &files), Some(3));
        assert_eq!(limit("0::/a/b\n", &files[..1]), None);
        assert_eq!(limit("0::/\n", &[("cpu.max", "50000 100000\n")]), Some(1));
    }

    #[test]
    fn version_1_is_found_inside_a_container() {
        let groups = "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n0::/\n";
        let files = |quota| [("cpu/cpu.cfs_quota_us", quota), ("cpu/cpu.cfs_period_us", "100000\n")];
        assert_eq!(limit(groups, &files("400000\n")), Some(4));
        assert_eq!(limit(groups, &files("-1\n")), None);
    }
}
