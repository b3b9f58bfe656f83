//! `olc cpu`: the processor's measured limits.

use super::table::{Table, counted, or_dash, size};
use super::{Verdict, say};
use crate::{Processor, Result};

/// Measure this processor's arithmetic throughput, and its caches' bandwidth and latency
#[derive(clap::Args)]
pub struct Cpu {
    /// The instruction set to measure with
    #[arg(long, default_value = "native")]
    cpu: String,
    /// Threads to measure together; 0 is all that the process may use
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(..=1024))]
    threads: u16,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Cpu {
    pub fn execute(self) -> Result<Verdict> {
        let processor = Processor::measure(&self.cpu, self.threads.into())?;
        if self.json {
            return say(format_args!("{:#}", serde_json::json!(processor))).map(|()| Verdict::Passed);
        }
        let Processor { cpu, threads, gflops, int8_gops, memory } = processor;
        let mut table = Table::new(&["memory", ">size", ">read GB/s", ">latency ns"]);
        for level in memory {
            let [bandwidth, latency] =
                [level.gigabytes_per_second, level.latency_ns].map(|x| format!("{x:.1}"));
            table.row([level.name.into(), or_dash(level.bytes, size), bandwidth, latency]);
        }
        let threads = counted(threads, "thread");
        say(format_args!(
            "{cpu}, {threads}\nf32   {gflops:.1} GFLOP/s\nint8  {int8_gops:.1} GOP/s\n\n{table}"
        ))?;
        Ok(Verdict::Passed)
    }
}
