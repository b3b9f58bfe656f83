//! What an object tells each system's linker about itself.

use object::write::{MachOBuildVersion, Object};
use object::{SectionKind, elf, macho};

use super::Visibility;
use crate::image::Image;
use crate::platform::{Environment, no_machine_code};
use crate::{Architecture, Platform, System};

pub fn add(object: &mut Object, image: &Image, visibility: Visibility) {
    let platform = image.platform;
    if platform.marks_branch_targets() {
        claim_control_flow_protection(object, platform.architecture);
    }
    match platform.system {
        System::MacOs | System::Ios => name_oldest_release(object, platform),
        System::Windows if platform.environment == Environment::Gnu && visibility == Visibility::Hidden => {
            exclude_from_exports(object, image);
        }
        System::Linux | System::Windows | System::BareMetal => {}
        System::AnyHost | System::Wasi => no_machine_code(),
    }
}

/// A program is protected only if every object in it has this note. It is true since each function starts
/// with a marker, no code jumps through a register, and each return goes to the instruction after its call.
fn claim_control_flow_protection(object: &mut Object, architecture: Architecture) {
    match architecture {
        Architecture::X86_64 => object.add_elf_gnu_property_u32(
            elf::GNU_PROPERTY_X86_FEATURE_1_AND,
            elf::GNU_PROPERTY_X86_FEATURE_1_IBT | elf::GNU_PROPERTY_X86_FEATURE_1_SHSTK,
        ),
        Architecture::Aarch64 => object.add_elf_gnu_property_u32(
            elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND,
            elf::GNU_PROPERTY_AARCH64_FEATURE_1_BTI,
        ),
        Architecture::Wasm32 => no_machine_code(),
    }
}

/// Apple's linker refuses an object for another of its systems. These versions are the oldest that Rust supports.
fn name_oldest_release(object: &mut Object, platform: Platform) {
    let packed = |major: u32, minor: u32| major << 16 | minor << 8;
    let is_arm = platform.architecture == Architecture::Aarch64;
    let mut version = MachOBuildVersion::default();
    (version.platform, version.minos) = match platform.system {
        System::Ios if !platform.is_on_a_mac() => (macho::PLATFORM_IOS, packed(10, 0)),
        System::Ios => (macho::PLATFORM_IOSSIMULATOR, if is_arm { packed(14, 0) } else { packed(10, 0) }),
        _ => (macho::PLATFORM_MACOS, if is_arm { packed(11, 0) } else { packed(10, 12) }),
    };
    object.set_macho_build_version(version);
}

/// COFF has no visibility. Microsoft's linker exports only what it is told to, but MinGW's exports everything
/// unless it finds these directives, which Clang writes for hidden symbols too.
fn exclude_from_exports(object: &mut Object, image: &Image) {
    let directives: String = image.exported_names().map(|name| format!(" -exclude-symbols:{name}")).collect();
    let section = object.add_section(Vec::new(), ".drectve".into(), SectionKind::Linker);
    object.set_section_data(section, directives.into_bytes(), 1);
}
