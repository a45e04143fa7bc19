//! The random faults of a schedule: signals, and each store's errors.

use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use tonic::{Code, Status};

use crate::hbase::HBase;
use crate::hbase::proxy::{ERROR_STATUSES, GatewayProxy, HttpFault, is_mutation, is_row_write};
use crate::support::emulator::Emulator;
use crate::support::proxy::{Fault, Proxy, list_error_codes};
use crate::support::{Backend, CommandOutput, wait_until};

/// A command that has run through the fault proxy.
pub enum FaultedWriter {
    Exited(CommandOutput),
    Paused(Child),
}

/// Kills or pauses the writer at a random mutation, or does neither.
#[derive(Clone)]
pub struct SignalInjector {
    signal: Option<Signal>,
    /// The writer, from its start until it is signalled or reaped.
    pid: Arc<Mutex<Option<Pid>>>,
    mutations_until_signal: i32,
    has_written_rows: bool,
    /// The schedule has only faults that a prompt retry overcomes, so its command must succeed.
    pub is_mild: bool,
}

impl SignalInjector {
    pub fn new(random: &mut Rng) -> Self {
        let signal = [Some(Signal::KILL), Some(Signal::STOP), None][random.usize(..3)];
        Self {
            signal,
            pid: Arc::default(),
            mutations_until_signal: random.i32(1..7),
            has_written_rows: false,
            is_mild: signal.is_none() && random.bool(),
        }
    }

    pub fn wait_for_exit_or_pause(&self, mut writer: Child) -> FaultedWriter {
        *self.pid.lock().unwrap() = Some(Pid::from_child(&writer));
        wait_until("an exit or a signal", || {
            // Holding the lock prevents a signal to a process that has been reaped.
            let mut pid = self.pid.lock().unwrap();
            pid.take_if(|_| writer.try_wait().unwrap().is_some());
            pid.is_none()
        });
        if self.signal == Some(Signal::STOP) && writer.try_wait().unwrap().is_none() {
            return FaultedWriter::Paused(writer);
        }
        FaultedWriter::Exited(CommandOutput::from_child(writer))
    }

    fn observe_request(&mut self, is_mutation: bool, is_row_write: bool) {
        self.has_written_rows |= is_row_write;
        // A writer that is paused before it has the lease would only run later.
        let may_signal = self.has_written_rows || self.signal == Some(Signal::KILL);
        self.mutations_until_signal -= i32::from(may_signal && is_mutation);
        if let Some(signal) = self.signal
            && let Some(pid) =
                self.pid.lock().unwrap().take_if(|_| self.mutations_until_signal <= 0)
        {
            kill_process(pid, signal).unwrap();
        }
    }
}

pub trait FaultProxy {
    fn get_address(&self) -> &str;
    fn deliver_late_requests(&self);
}

pub trait FaultyStore: Backend {
    /// Returns the number of words in one input.
    fn get_word_count(&self) -> usize;
    fn start_proxy(&self, injector: SignalInjector, random: Rng) -> impl FaultProxy;
}

impl FaultyStore for Emulator {
    fn get_word_count(&self) -> usize {
        300
    }

    fn start_proxy(&self, mut injector: SignalInjector, mut random: Rng) -> impl FaultProxy {
        Proxy::start(self, move |call| {
            injector.observe_request(call.method.contains("Mutate"), call.is_write());
            choose_grpc_fault(&mut random, call.is_write(), injector.is_mild)
        })
    }
}

fn choose_grpc_fault(random: &mut Rng, is_row_write: bool, is_mild: bool) -> Fault {
    let retryable_codes =
        [Code::Unavailable, Code::DeadlineExceeded, Code::Aborted, Code::ResourceExhausted];
    let retryable_code = random.choice(retryable_codes).unwrap();
    let any_code = random.choice(list_error_codes()).unwrap();
    match random.u8(..100) {
        ..30 | 65.. if is_mild => Fault::None,
        0..5 => Fault::Reject(Status::new(retryable_code, "injected")),
        5..8 => Fault::Reject(Status::unauthenticated("the token has expired")),
        8..15 => Fault::BreakStream(0, retryable_code),
        15..22 => Fault::BreakStream(random.usize(..40), Code::Internal),
        22..24 => Fault::Delay(Duration::from_secs(60)),
        24..25 => Fault::Reject(Status::permission_denied("injected")),
        25..30 => Fault::FailEntries(random.usize(1..9), Some(Code::PermissionDenied)),
        30..45 => Fault::FailEntries(random.usize(1..9), Some(retryable_code)),
        45..55 => Fault::FailEntries(random.usize(1..9), None),
        55..65 => Fault::Rechunk,
        65..70 => Fault::DeliverLate(retryable_code),
        70..76 if is_row_write => Fault::DeliverLate(any_code),
        76..82 => Fault::DeliverEntriesLate(any_code),
        82..83 => Fault::DeliverLate(any_code),
        _ => Fault::None,
    }
}

impl FaultProxy for Proxy {
    fn get_address(&self) -> &str {
        &self.address
    }

    fn deliver_late_requests(&self) {
        Self::deliver_late_requests(self);
    }
}

impl FaultyStore for HBase {
    /// It is small, because each deleted row takes a request.
    fn get_word_count(&self) -> usize {
        12
    }

    fn start_proxy(&self, mut injector: SignalInjector, mut random: Rng) -> impl FaultProxy {
        GatewayProxy::start(move |request| {
            injector.observe_request(is_mutation(request), is_row_write(request));
            choose_http_fault(&mut random, is_row_write(request), injector.is_mild)
        })
    }
}

fn choose_http_fault(random: &mut Rng, is_row_write: bool, is_mild: bool) -> HttpFault {
    let retryable_status = random.choice([429, 500, 502, 503, 504]).unwrap();
    let any_status = random.choice(ERROR_STATUSES).unwrap();
    match random.u8(..100) {
        0..15 => HttpFault::TruncateRows(random.usize(..4)),
        _ if is_mild => HttpFault::None,
        15..19 => HttpFault::Reject(retryable_status),
        19..23 => HttpFault::LoseResponse(retryable_status),
        23..27 => HttpFault::DeliverLate(retryable_status),
        27..42 if is_row_write => HttpFault::DeliverLate(any_status),
        _ => HttpFault::None,
    }
}

impl FaultProxy for GatewayProxy {
    fn get_address(&self) -> &str {
        &self.address
    }

    fn deliver_late_requests(&self) {
        Self::deliver_late_requests(self);
    }
}
