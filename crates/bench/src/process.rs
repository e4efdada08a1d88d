//! What a running process has cost, as Linux accounts for it.

use std::fs;
use std::time::Duration;

use crate::Result;

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    /// User plus system time of all threads, and of the children that have ended. It moves in steps of 10 ms.
    pub fn cpu(self) -> Result<Duration> {
        let stat = self.read("stat")?;
        // The name, in brackets, may hold spaces. utime, stime, cutime and cstime are the 12th to 15th fields after it.
        let (_, fields) = stat.rsplit_once(')').ok_or("a process status without a name")?;
        let times = fields.split_whitespace().skip(11).take(4);
        let ticks = times.map(str::parse::<u64>).sum::<std::result::Result<u64, _>>()?;
        Ok(Duration::from_micros(ticks * 1_000_000 / rustix::param::clock_ticks_per_second()))
    }

    /// Resident memory now, in MiB.
    pub fn memory(self) -> Result<f64> {
        self.mebibytes("VmRSS:")
    }

    /// The most resident memory so far, in MiB.
    pub fn peak_memory(self) -> Result<f64> {
        self.mebibytes("VmHWM:")
    }

    fn mebibytes(self, label: &str) -> Result<f64> {
        let status = self.read("status")?;
        let line = status.lines().find_map(|line| line.strip_prefix(label)).ok_or("the process has ended")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }

    fn read(self, file: &str) -> Result<String> {
        let path = format!("/proc/{}/{file}", self.0);
        Ok(fs::read_to_string(&path).map_err(|cause| format!("cannot read {path}: {cause}"))?)
    }
}
