//! The retry loop of all network clients, which only classify their errors.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result, ServerProblem};
use crate::progress::Progress;

const INITIAL_BACKOFF: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
const MAX_ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);

/// A refresh replaces an expired token at once, so further rejections are permanent.
const MAX_TOKEN_REJECTIONS: u32 = 3;

/// Decides whether to retry and to back off. It says nothing of whether a write was applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RpcErrorKind {
    /// The connection failed or was lost.
    Unreachable,
    /// The client's or the server's deadline passed.
    TimedOut,
    /// The server asks the client to back off.
    Overloaded,
    Transient,
    Unauthenticated,
    Denied,
    NotFound,
    Permanent,
}

/// The failure of one attempt, or of one entry of a batch.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    pub kind: RpcErrorKind,
    pub message: String,
    /// The server's retry delay, which makes an error of any kind retryable.
    pub retry_after: Option<Duration>,
    /// The option that is most likely at fault.
    pub setting: Option<&'static str>,
    pub cookies: Cookies,
    /// The request can never take effect. See [`RpcError::mark_unapplied`].
    pub is_unapplied: bool,
}

/// Headers that a server sent with an error, to be echoed in the retries of that request.
pub type Cookies = BTreeMap<String, String>;

tokio::task_local! {
    static COOKIES: Cookies;
}

/// Returns the cookies for the current attempt.
#[cfg(feature = "bigtable")]
pub fn get_cookies() -> Cookies {
    COOKIES.try_with(Cookies::clone).unwrap_or_default()
}

pub type RpcResult<T> = Result<T, RpcError>;

impl RpcErrorKind {
    pub fn with_message(self, message: impl Into<String>) -> RpcError {
        RpcError {
            kind: self,
            message: message.into(),
            retry_after: None,
            setting: None,
            cookies: Cookies::new(),
            is_unapplied: false,
        }
    }
}

impl RpcError {
    pub fn is_final(&self) -> bool {
        self.retry_after.is_none()
            && matches!(
                self.kind,
                RpcErrorKind::Denied | RpcErrorKind::NotFound | RpcErrorKind::Permanent
            )
    }

    /// Returns true if the request may have been applied, or may still be.
    pub fn is_outcome_unknown(&self) -> bool {
        !self.is_unapplied
    }

    /// Records that the request was never sent.
    ///
    /// No status from a server is such a proof: a proxy or a gateway can answer with any status
    /// while a copy of the request, or a part of it, is still in flight behind it.
    #[must_use]
    pub fn mark_unapplied(self) -> Self {
        Self { is_unapplied: true, ..self }
    }

    #[must_use]
    pub fn with_setting(self, setting: &'static str) -> Self {
        Self { setting: Some(setting), ..self }
    }
}

impl From<RpcError> for Error {
    fn from(error: RpcError) -> Self {
        let problem = match error.kind {
            RpcErrorKind::Unreachable | RpcErrorKind::TimedOut => ServerProblem::Unreachable,
            RpcErrorKind::Unauthenticated => ServerProblem::Credentials,
            RpcErrorKind::Denied => ServerProblem::Denied,
            RpcErrorKind::NotFound => ServerProblem::NotFound,
            RpcErrorKind::Overloaded | RpcErrorKind::Transient | RpcErrorKind::Permanent => {
                ServerProblem::Failed
            }
        };
        Self::Server { problem, message: error.message, setting: error.setting }
    }
}

/// A request that keeps state between attempts, such as a resume position.
pub trait RetryableRequest: Send {
    type Reply;

    /// Makes one attempt, which must apply [`RetryPolicy::with_attempt_timeout`] itself.
    fn attempt(
        &mut self,
        retry: &RetryPolicy,
    ) -> impl Future<Output = RpcResult<Self::Reply>> + Send;

    /// Returns whether the job has progressed since the last call, which resets `total_timeout`.
    fn has_advanced(&mut self) -> bool {
        false
    }

    /// Returns a token that cancels the backoff, in place of the policy's own.
    fn cancellation_token(&self) -> Option<&CancellationToken> {
        None
    }
}

/// A request whose attempts are identical.
struct StatelessRequest<F>(F);

impl<T, F, Attempt> RetryableRequest for StatelessRequest<F>
where
    F: FnMut() -> Attempt + Send,
    Attempt: Future<Output = RpcResult<T>> + Send,
{
    type Reply = T;

    fn attempt(&mut self, retry: &RetryPolicy) -> impl Future<Output = RpcResult<T>> + Send {
        let Self(start_attempt) = self;
        retry.with_attempt_timeout(start_attempt())
    }
}

#[derive(Clone, Debug)]
pub struct RetryPolicy {
    /// The time limit of one attempt.
    pub attempt_timeout: Duration,
    /// The time limit of all attempts since the last progress.
    pub total_timeout: Duration,
    pub progress: Progress,
}

impl RetryPolicy {
    pub fn new(total_timeout: Duration, progress: &Progress) -> Self {
        Self {
            attempt_timeout: (total_timeout / 4).min(MAX_ATTEMPT_TIMEOUT),
            total_timeout,
            progress: progress.clone(),
        }
    }

    /// Fails with `TimedOut` if `request` takes longer than `attempt_timeout`.
    pub async fn with_attempt_timeout<T>(
        &self,
        request: impl Future<Output = RpcResult<T>>,
    ) -> RpcResult<T> {
        let new_timeout_error = || {
            RpcErrorKind::TimedOut
                .with_message(format!("no answer within {:.1?}", self.attempt_timeout))
        };
        timeout(self.attempt_timeout, request).await.unwrap_or_else(|_| Err(new_timeout_error()))
    }

    /// Retries an idempotent request.
    pub async fn run<T, Attempt>(&self, start_attempt: impl FnMut() -> Attempt + Send) -> Result<T>
    where
        Attempt: Future<Output = RpcResult<T>> + Send,
    {
        self.complete(&mut StatelessRequest(start_attempt)).await
    }

    /// Retries `request` until it succeeds, fails permanently or exceeds `total_timeout`.
    pub async fn complete<R: RetryableRequest>(&self, request: &mut R) -> Result<R::Reply> {
        let mut last_progress_at = Instant::now();
        let mut backoff = INITIAL_BACKOFF;
        let mut token_rejections = 0;
        let mut cookies = Cookies::new();
        loop {
            let mut error = match COOKIES.scope(cookies.clone(), request.attempt(self)).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            cookies.append(&mut error.cookies);
            token_rejections += u32::from(error.kind == RpcErrorKind::Unauthenticated);
            if error.is_final() || token_rejections > MAX_TOKEN_REJECTIONS {
                return Err(error.into());
            }
            if request.has_advanced() {
                last_progress_at = Instant::now();
            }
            let delay = error.retry_after.unwrap_or_else(|| add_jitter(backoff));
            backoff = match error.retry_after {
                Some(_) => INITIAL_BACKOFF,
                None => (backoff * 2).min(MAX_BACKOFF),
            };
            let elapsed = last_progress_at.elapsed();
            if elapsed.saturating_add(delay) > self.total_timeout {
                error.message = format!("gave up after {elapsed:.1?}: {}", error.message);
                return Err(error.into());
            }
            // Clients redact credentials from a message when they create the error.
            tracing::info!(kind = ?error.kind, ?delay, error = error.message, "retrying a request");
            let token = request.cancellation_token().unwrap_or(self.progress.cancellation_token());
            token.run_until_cancelled(sleep(delay)).await.ok_or(Error::Cancelled)?;
            self.progress.add_retries(1);
        }
    }
}

fn add_jitter(delay: Duration) -> Duration {
    delay.mul_f64(0.5 + fastrand::f64() / 2.0)
}
