//! Reads what Linux says of each core under `/sys`. Firmware that describes no caches leaves their sizes out.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

const CORES: &str = "/sys/devices/system/cpu";
/// A smaller size is a mistake of the firmware.
const LEAST_CACHE_BYTES: usize = 16 << 10;
const ARM: u64 = 0x41;

/// The part numbers of Arm's own cores.
const ARM_CORES: [(u64, &str); 16] = [
    (0xd03, "Cortex-A53"),
    (0xd05, "Cortex-A55"),
    (0xd07, "Cortex-A57"),
    (0xd08, "Cortex-A72"),
    (0xd09, "Cortex-A73"),
    (0xd0a, "Cortex-A75"),
    (0xd0b, "Cortex-A76"),
    (0xd0c, "Neoverse N1"),
    (0xd0d, "Cortex-A77"),
    (0xd40, "Neoverse V1"),
    (0xd41, "Cortex-A78"),
    (0xd44, "Cortex-X1"),
    (0xd49, "Neoverse N2"),
    (0xd4f, "Neoverse V2"),
    (0xd84, "Neoverse V3"),
    (0xd8e, "Neoverse N3"),
];

pub fn brand() -> Option<String> {
    Core::fastest(CORES.as_ref())?.brand()
}

pub fn cache_bytes(level: u32) -> Option<usize> {
    Core::fastest(CORES.as_ref())?.cache_bytes(level)
}

fn read(path: PathBuf) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}

/// The folders named `prefix` and a number, from 0 up.
fn numbered(parent: &Path, prefix: &str) -> impl Iterator<Item = PathBuf> {
    (0..).map(move |number| parent.join(format!("{prefix}{number}"))).take_while(|folder| folder.is_dir())
}

/// One core's folder.
struct Core(PathBuf);

impl Core {
    /// The first of those with the most capacity.
    fn fastest(cores: &Path) -> Option<Self> {
        let capacity = |core: &PathBuf| read(core.join("cpu_capacity"))?.parse::<u32>().ok();
        numbered(cores, "cpu").min_by_key(|core| Reverse(capacity(core))).map(Self)
    }

    /// It leaves out the revision, so that a tuning file serves every core of one design.
    fn brand(&self) -> Option<String> {
        let register = read(self.0.join("regs/identification/midr_el1"))?;
        let register = u64::from_str_radix(register.strip_prefix("0x")?, 16).ok()?;
        let implementer = register >> 24 & 0xff;
        let part = register >> 4 & 0xfff;
        Some(match ARM_CORES.iter().find(|(number, _)| implementer == ARM && *number == part) {
            Some((_, name)) => format!("Arm {name}"),
            None => format!("AArch64 implementer {implementer:#04x} part {part:#05x}"),
        })
    }

    fn cache_bytes(&self, level: u32) -> Option<usize> {
        let is_wanted = |cache: &PathBuf| {
            read(cache.join("level")) == Some(level.to_string())
                && read(cache.join("type")).is_some_and(|kind| kind != "Instruction")
        };
        let cache = numbered(&self.0.join("cache"), "index").find(is_wanted)?;
        let kibibytes: usize = read(cache.join("size"))?.strip_suffix('K')?.parse().ok()?;
        kibibytes.checked_mul(1024).filter(|&bytes| bytes >= LEAST_CACHE_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fastest_of(files: &[(&str, &str)]) -> (Option<String>, [Option<usize>; 3]) {
        let cores = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = cores.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let core = Core::fastest(cores.path()).unwrap();
        (core.brand(), [1, 2, 3].map(|level| core.cache_bytes(level)))
    }

    #[test]
    fn a_big_core_speaks_for_the_processor() {
        let found = fastest_of(&[
            ("cpu0/cpu_capacity", "414"),
            ("cpu0/regs/identification/midr_el1", "0x00000000412fd050"),
            ("cpu1/cpu_capacity", "1024"),
            ("cpu1/regs/identification/midr_el1", "0x00000000414fd0b0"),
            ("cpu1/cache/index0/level", "1"),
            ("cpu1/cache/index0/type", "Instruction"),
            ("cpu1/cache/index0/size", "48K"),
            ("cpu1/cache/index1/level", "1"),
            ("cpu1/cache/index1/type", "Data"),
            ("cpu1/cache/index1/size", "64K"),
            ("cpu1/cache/index2/level", "2"),
            ("cpu1/cache/index2/type", "Unified"),
            ("cpu1/cache/index2/size", "512K"),
            ("cpu2/cpu_capacity", "1024"),
        ]);
        assert_eq!(found, (Some("Arm Cortex-A76".into()), [Some(64 << 10), Some(512 << 10), None]));
    }

    #[test]
    fn an_unknown_core_is_named_by_its_numbers_and_may_have_no_sizes() {
        let found = fastest_of(&[
            ("cpu0/regs/identification/midr_el1", "0x00000000461f0010"),
            ("cpu0/cache/index0/level", "1"),
            ("cpu0/cache/index0/type", "Data"),
        ]);
        assert_eq!(found, (Some("AArch64 implementer 0x46 part 0x001".into()), [None; 3]));
    }
}
