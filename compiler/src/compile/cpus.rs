//! The processors that one compilation is for.

use std::cmp::Reverse;

use olc_targets::{Platform, Target};

use crate::{Error, Result};

/// A target for each variant of the code.
#[derive(Clone, Debug)]
pub(crate) struct Cpus {
    /// The most capable first, which is the order in which a run tries them.
    pub targets: Vec<Target>,
    /// The position of the one that was listed first.
    pub leader: usize,
    /// That of the one that this machine would run, or else the leader's.
    pub local: usize,
}

impl Cpus {
    /// Reads names separated by commas. Without any, it picks those that suit the platform.
    pub fn new(platform: Platform, list: Option<&str>) -> Result<Self> {
        let list = list.unwrap_or(if platform.is_host() { "native" } else { Target::portable(platform) });
        let mut targets: Vec<Target> = Vec::new();
        for name in list.split(',') {
            let target = Target::on(platform, name.trim()).map_err(Error::from_target)?;
            if targets.iter().all(|other| other.name() != target.name()) {
                targets.push(target);
            }
        }
        let first = targets[0].rank();
        targets.sort_by_key(|target| Reverse(target.rank()));
        let leader = targets.partition_point(|target| target.rank() > first);
        let local = targets.iter().position(Target::runs_here).unwrap_or(leader);
        Ok(Self { targets, leader, local })
    }

    pub fn only(target: Target) -> Self {
        Self { targets: vec![target], leader: 0, local: 0 }
    }
}
