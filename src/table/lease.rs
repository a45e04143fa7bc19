//! One writer at a time, by a lease in the manifest.
//!
//! No clocks are compared. A waiter takes over once it has seen the same revision for a whole
//! lease, and a holder stops sending two thirds of a lease after it requested its last renewal.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::client::Client;
use super::manifest::{LeaseHolder, Manifest};
use super::schema::{CONTROL_KEY, MANIFEST_COLUMN};
use crate::error::{Error, Result};
use crate::net::permit::{Deadline, PermitIssuer, WritePermit};
use crate::net::retry::RpcErrorKind;
use crate::progress::{Phase, Progress};
use crate::store::{Cell, CompareAndSwap, Timestamp};

/// A lease's duration, and the intervals that are derived from it.
#[derive(Clone, Copy)]
pub struct LeaseTiming {
    pub duration: Duration,
}

impl LeaseTiming {
    /// How long a writer may send after it requested a renewal, or a task a confirmation.
    fn permit_duration(self) -> Duration {
        self.duration * 2 / 3
    }

    fn renewal_interval(self) -> Duration {
        self.duration / 5
    }

    /// The time between the end of a permit and the earliest takeover.
    pub fn safety_margin(self) -> Duration {
        self.duration - self.permit_duration()
    }

    pub fn poll_interval(self) -> Duration {
        (self.duration / 30).min(Duration::from_millis(500))
    }

    /// A client whose attempt timeout fits a retry into a permit. It ignores cancellation, so that
    /// the lease can be released after Ctrl-C.
    fn make_lease_client(self, client: &Client) -> Client {
        let mut client = client.clone();
        client.retry.attempt_timeout = client.retry.attempt_timeout.min(self.safety_margin());
        client.retry.progress = Progress::default();
        client
    }
}

/// Tells a live holder from a dead one, by whether the manifest's revision keeps changing.
pub struct LivenessMonitor {
    /// The revision and the holder's id.
    last_seen: Option<(u64, String)>,
    last_changed_at: Instant,
}

impl LivenessMonitor {
    pub fn new() -> Self {
        Self { last_seen: None, last_changed_at: Instant::now() }
    }

    /// The holder in `manifest`, which was just read, unless it has not renewed for a whole lease.
    pub fn get_live_holder<'a>(&mut self, manifest: &'a Manifest) -> Option<&'a LeaseHolder> {
        let holder = manifest.holder()?;
        let seen = Some((manifest.revision(), holder.id.clone()));
        if self.last_seen != seen {
            self.last_seen = seen;
            self.last_changed_at = Instant::now();
        }
        (self.last_changed_at.elapsed() < Duration::from_millis(holder.lease_ms)).then_some(holder)
    }
}

pub struct Lease {
    renewer: Arc<LeaseRenewer>,
    _renewal_task: JoinSet<()>,
}

/// The table's state when the lease was acquired.
pub struct LeaseGrant {
    pub manifest: Manifest,
    /// The transaction's timestamp. It comes from the server, so that it follows the previous
    /// transaction's whatever this machine's clock says.
    pub timestamp: Timestamp,
    /// The previous holder did not release the lease.
    pub is_takeover: bool,
    /// The table had no manifest and no word row. Only `acquire_on_new_table` finds that out.
    pub is_table_empty: bool,
}

/// What a writer asks for besides the lease.
#[derive(Clone, Copy)]
struct LeaseRequest {
    has_tasks: bool,
    probes_rows: bool,
}

/// What the holder and its renewal task share.
struct LeaseRenewer {
    client: Client,
    timing: LeaseTiming,
    holder_id: String,
    issuer: PermitIssuer,
    /// The manifest's cell value as last written or read.
    last_value: Mutex<Option<Vec<u8>>>,
}

/// One compare-and-swap that may acquire the lease.
struct Attempt {
    holder: LeaseHolder,
    requested_at: Deadline,
}

/// The attempt that acquired the lease, with the manifest's cell after it and before it.
struct Acquisition {
    attempt: Attempt,
    cell: Cell,
    replaced_cell: Option<Cell>,
    is_table_empty: bool,
}

impl LeaseGrant {
    /// For planning a transaction on `manifest` without the lease, by this machine's clock.
    pub fn for_dry_run(mut manifest: Manifest) -> Self {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Timestamp;
        let timestamp = now.max(manifest.last_transaction() + 1);
        manifest.expire_in_doubt(timestamp, timestamp);
        Self { manifest, timestamp, is_takeover: false, is_table_empty: false }
    }
}

impl Lease {
    /// Waits for as long as another writer keeps renewing.
    pub async fn acquire(
        client: &Client,
        timing: LeaseTiming,
        has_tasks: bool,
    ) -> Result<(Self, LeaseGrant)> {
        Self::acquire_with(client, timing, LeaseRequest { has_tasks, probes_rows: false }).await
    }

    /// As `acquire`, and checks in the same round trips whether the table is still empty.
    pub async fn acquire_on_new_table(
        client: &Client,
        timing: LeaseTiming,
    ) -> Result<(Self, LeaseGrant)> {
        let request = LeaseRequest { has_tasks: false, probes_rows: true };
        Self::acquire_with(client, timing, request).await
    }

    async fn acquire_with(
        client: &Client,
        timing: LeaseTiming,
        request: LeaseRequest,
    ) -> Result<(Self, LeaseGrant)> {
        let Acquisition { attempt, cell, replaced_cell, is_table_empty } =
            wait_for_lease(client, timing, request).await?;
        let Attempt { holder, requested_at } = attempt;
        let mut manifest = Manifest::decode(Some(&cell.value))?;
        let timestamp = cell.timestamp.max(manifest.last_transaction() + 1);
        let renewer = Arc::new(LeaseRenewer {
            client: timing.make_lease_client(client),
            timing,
            holder_id: holder.id,
            issuer: PermitIssuer::until(requested_at.plus(timing.permit_duration())),
            last_value: Mutex::new(Some(cell.value)),
        });
        let mut renewal_task = JoinSet::new();
        renewal_task.spawn(renewer.clone().renew_periodically(requested_at));

        let mut dead_holder = None;
        if let Some(replaced) = replaced_cell {
            manifest.expire_in_doubt(replaced.timestamp, timestamp);
            dead_holder = Manifest::decode(Some(&replaced.value))?.holder().cloned();
        }
        if let Some(dead) = &dead_holder {
            tracing::warn!(holder = ?dead.process, "took over an expired lease");
            if dead.has_tasks {
                let timing = LeaseTiming { duration: Duration::from_millis(dead.lease_ms) };
                sleep(timing.permit_duration()).await;
            }
        }
        tracing::info!(timestamp, "acquired the lease");
        if let (Phase::Waiting(_), ..) = client.progress().position() {
            client.progress().begin_phase(Phase::Idle, None);
        }
        let is_takeover = dead_holder.is_some();
        let grant = LeaseGrant { manifest, timestamp, is_takeover, is_table_empty };
        Ok((Self { renewer, _renewal_task: renewal_task }, grant))
    }

    pub fn permit(&self) -> WritePermit {
        self.renewer.issuer.issue_permit()
    }

    /// Stores `manifest`, and keeps the lease.
    pub async fn store_manifest(&self, manifest: &Manifest) -> Result<()> {
        self.renewer.update_manifest(|stored| (manifest.clone(), stored.holder().cloned())).await
    }

    /// Returns once no cluster task can be sending any more.
    pub async fn revoke_task_permits(&self) -> Result<()> {
        let revoke = |stored: &Manifest| {
            let holder = stored.holder().map(|it| LeaseHolder { has_tasks: false, ..it.clone() });
            (stored.clone(), holder)
        };
        self.renewer.update_manifest(revoke).await?;
        sleep(self.renewer.timing.permit_duration()).await;
        Ok(())
    }

    /// Stores `manifest` and releases the lease, atomically.
    pub async fn release(self, manifest: &Manifest) -> Result<()> {
        self.renewer.update_manifest(|_| (manifest.clone(), None)).await?;
        tracing::info!("released the lease");
        Ok(())
    }

    /// Applies `abort` to the stored manifest and releases the lease. If that fails, the lease
    /// expires by itself, and the caller's own error is the one to report.
    pub async fn release_after_error(self, abort: impl Fn(&mut Manifest)) {
        let release = |stored: &Manifest| {
            let mut manifest = stored.clone();
            abort(&mut manifest);
            (manifest, None)
        };
        match self.renewer.update_manifest(release).await {
            Ok(()) => tracing::info!("aborted, and released the lease"),
            Err(error) => tracing::warn!(%error, "aborted, and could not release the lease"),
        }
    }
}

fn make_holder(timing: LeaseTiming, has_tasks: bool) -> LeaseHolder {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    LeaseHolder {
        id: generate_random_id() + &generate_random_id(),
        process: format!("process {} on {host}", std::process::id()),
        lease_ms: timing.duration.as_millis() as u64,
        has_tasks,
    }
}

/// 16 hexadecimal digits, seeded by the operating system.
pub fn generate_random_id() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}

async fn wait_for_lease(
    client: &Client,
    timing: LeaseTiming,
    LeaseRequest { has_tasks, probes_rows }: LeaseRequest,
) -> Result<Acquisition> {
    let mut monitor = LivenessMonitor::new();
    // Most tables have no manifest, so the first attempt does not read it.
    let mut cell: Option<Cell> = None;
    let mut stored = Manifest::new();
    loop {
        client.progress().check_cancelled()?;
        let expected = cell.as_ref().map(|cell| &*cell.value);
        let (mut attempts, mut is_swapped) = (Vec::new(), false);
        if let Some(other) = monitor.get_live_holder(&stored) {
            tracing::debug!(holder = ?other.process, "waiting for the lease");
            client.progress().begin_phase(Phase::Waiting(other.process.clone()), None);
            sleep(timing.poll_interval()).await;
        } else {
            (attempts, is_swapped) = request_lease(client, timing, has_tasks, expected).await?;
        }

        // A swap that is known to have matched precedes the probe, so no writer comes between them.
        let can_probe = probes_rows && is_swapped && expected.is_none();
        let probe = async { Ok(can_probe && is_proven_empty(client, timing).await) };
        // A response may be lost, so only a read shows who holds the lease.
        let (read_cell, is_table_empty) = tokio::try_join!(client.read_manifest_cell(), probe)?;
        let replaced_cell = std::mem::replace(&mut cell, read_cell);
        if cell != replaced_cell {
            stored = Manifest::decode(cell.as_ref().map(|cell| &*cell.value))?;
        }
        if let Some(attempt) = attempts.into_iter().find(|it| stored.holder() == Some(&it.holder))
            && let Some(cell) = cell.take()
        {
            return Ok(Acquisition { attempt, cell, replaced_cell, is_table_empty });
        }
        if is_swapped && cell.is_none() && client.store.capabilities().has_tombstones {
            let message = "a tombstone hides what is written to the table's control row; run a major compaction";
            return Err(RpcErrorKind::Permanent.with_message(message).into());
        }
    }
}

/// False after an error or a timeout too, as the lease is not being renewed yet. The transaction
/// then scans the table.
async fn is_proven_empty(client: &Client, timing: LeaseTiming) -> bool {
    matches!(timeout(timing.renewal_interval(), client.has_word_rows()).await, Ok(Ok(false)))
}

/// Swaps the manifest's `expected` value for one with a new holder. Returns every attempt, and
/// whether the last one matched.
///
/// Each attempt has its own holder id. A control row can be absent again, so a delayed attempt can
/// still match. If it restored a value that this writer had held, the writer's other delayed swaps
/// would match too, and begin a transaction that was validated against an earlier state.
async fn request_lease(
    client: &Client,
    timing: LeaseTiming,
    has_tasks: bool,
    expected: Option<&[u8]>,
) -> Result<(Vec<Attempt>, bool)> {
    let stored = Manifest::decode(expected)?;
    let mut attempts = Vec::new();
    let send = || {
        let holder = make_holder(timing, has_tasks);
        let mut next = stored.clone();
        next.set_lease(&stored, Some(holder.clone()));
        attempts.push(Attempt { holder, requested_at: Deadline::now() });
        async move { client.store.compare_and_swap(make_swap(expected, next.encode().as_deref())).await }
    };
    let is_swapped = client.retry.run(send).await?;
    Ok((attempts, is_swapped))
}

fn make_swap<'a>(expected: Option<&'a [u8]>, new: Option<&'a [u8]>) -> CompareAndSwap<'a> {
    CompareAndSwap { key: CONTROL_KEY, column: MANIFEST_COLUMN, expected, new }
}

pub struct SwapResult {
    matched: bool,
    /// An earlier attempt may have been applied without a response.
    was_retried: bool,
}

pub async fn swap_manifest(
    client: &Client,
    expected: Option<&[u8]>,
    new: Option<&[u8]>,
) -> Result<SwapResult> {
    let mut attempt_count = 0;
    let send = || {
        attempt_count += 1;
        client.store.compare_and_swap(make_swap(expected, new))
    };
    let matched = client.retry.run(send).await?;
    Ok(SwapResult { matched, was_retried: attempt_count > 1 })
}

impl LeaseRenewer {
    async fn renew_periodically(self: Arc<Self>, mut requested_at: Deadline) {
        loop {
            sleep_until(requested_at.monotonic + self.timing.renewal_interval()).await;
            requested_at = Deadline::now();
            let renew = |stored: &Manifest| (stored.clone(), stored.holder().cloned());
            if let Err(error) = self.update_manifest(renew).await {
                tracing::warn!(%error, "could not renew the lease");
                // The transaction learns of it through its permit.
                return self.issuer.revoke();
            }
            tracing::debug!("renewed the lease");
        }
    }

    /// Swaps the stored manifest for the manifest and the holder that `update` returns. This also
    /// renews the lease.
    async fn update_manifest(
        &self,
        update: impl Fn(&Manifest) -> (Manifest, Option<LeaseHolder>),
    ) -> Result<()> {
        let mut last_value = self.last_value.lock().await;
        let permit = self.issuer.issue_permit();
        loop {
            let stored = Manifest::decode(last_value.as_deref())?;
            if !self.is_holder(&stored) {
                return Err(Error::LeaseLost);
            }
            let (mut next, holder) = update(&stored);
            next.set_lease(&stored, holder);
            let new_value = next.encode();
            let requested_at = Deadline::now();
            let swap = swap_manifest(&self.client, last_value.as_deref(), new_value.as_deref());
            let result = permit.run_while_valid(swap).await?;
            if result.matched {
                *last_value = new_value;
                self.issuer.extend(requested_at.plus(self.timing.permit_duration()));
                return Ok(());
            }

            // Either an earlier attempt was applied, or another writer holds the lease.
            let cell = permit.run_while_valid(self.client.read_manifest_cell()).await?;
            *last_value = cell.map(|cell| cell.value);
            permit.check()?;
            let is_released = !self.is_holder(&Manifest::decode(last_value.as_deref())?);
            if is_released && next.holder().is_none() && result.was_retried {
                // The permit is still valid, so nobody took over: our own release was applied.
                return Ok(());
            }
        }
    }

    fn is_holder(&self, manifest: &Manifest) -> bool {
        manifest.holder().is_some_and(|holder| holder.id == self.holder_id)
    }
}

/// A cluster task's permit, derived from its driver's lease.
#[cfg(feature = "cluster")]
pub struct TaskLease {
    pub permit: WritePermit,
    _confirmation_task: JoinSet<()>,
}

#[cfg(feature = "cluster")]
impl TaskLease {
    /// The permit is extended while the manifest shows `holder_id` with `has_tasks`.
    pub async fn acquire(client: &Client, timing: LeaseTiming, holder_id: String) -> Result<Self> {
        let client = timing.make_lease_client(client);
        let confirm = async move || {
            let requested_at = Deadline::now();
            match client.read_manifest().await?.holder() {
                Some(holder) if holder.id == holder_id && holder.has_tasks => {
                    Ok(requested_at.plus(timing.permit_duration()))
                }
                _ => Err(Error::LeaseLost),
            }
        };
        let issuer = PermitIssuer::until(confirm().await?);
        let permit = issuer.issue_permit();
        let mut confirmation_task = JoinSet::new();
        confirmation_task.spawn(async move {
            loop {
                sleep(timing.renewal_interval()).await;
                let Ok(deadline) = confirm().await else { return issuer.revoke() };
                issuer.extend(deadline);
            }
        });
        Ok(Self { permit, _confirmation_task: confirmation_task })
    }
}
