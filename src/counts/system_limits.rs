//! The cores and the memory that this process may use.

use rustix::process::{Resource, getrlimit};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// Used if the system does not report its memory.
const ASSUMED_MEMORY: u64 = 2 << 30;

pub fn get_core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The minimum of the physical memory, the cgroup's limit and the address space limit.
pub fn get_available_memory() -> u64 {
    let physical = System::new().map_or(ASSUMED_MEMORY, get_physical_memory);
    physical.min(get_address_space_limit().unwrap_or(u64::MAX))
}

fn get_physical_memory(mut system: System) -> u64 {
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let own_cgroup = sysinfo::get_current_pid().ok().and_then(|pid| {
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
        system.process(pid)?.cgroup_limits()
    });
    let cgroup = own_cgroup.or_else(|| system.cgroup_limits());
    system.total_memory().min(cgroup.map_or(u64::MAX, |limits| limits.total_memory))
}

fn get_address_space_limit() -> Option<u64> {
    getrlimit(Resource::As).current
}
