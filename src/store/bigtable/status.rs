//! Maps gRPC statuses to the error kinds of the retry policy.

use std::error::Error;

use googleapis_tonic_google_bigtable_v2::google::rpc;
use prost::Message;
use tonic::metadata::{KeyAndValueRef, MetadataMap};
use tonic::{Code, ConnectError, Status};
use tonic_types::StatusExt;

use crate::error::format_with_causes;
use crate::net::redact;
use crate::net::retry::{Cookies, RpcError, RpcErrorKind};

/// INTERNAL and UNKNOWN are permanent, unless their message shows a transport failure.
const STREAM_FAILURE_PHRASES: [&str; 8] = [
    "rst_stream",
    "rst stream",
    "goaway",
    "h2 protocol error",
    "missing grpc-status",
    "unexpected eof",
    "service was not ready",
    "authentication backend internal server error",
];

pub const PROFILE_HINT: &str =
    "; writing needs an app profile with single-cluster routing and single-row transactions";
const LOGIN_HINT: &str = "; sign in again with `gcloud auth application-default login`";
const ROLE_HINT: &str =
    "; check the project; reading needs roles/bigtable.reader, and writing roles/bigtable.user";
const SCOPE_HINT: &str = "; the machine's access scopes exclude Bigtable, which no role can override: \
    give the VM or the node pool the scope cloud-platform, or use other credentials";
const NAMES_HINT: &str = "; check the names of the project, instance, table and app profile";

pub fn classify_status(status: &Status, token: &str) -> RpcError {
    let text = status.source().map_or(status.message().into(), format_with_causes);
    let lower_case = text.to_lowercase();
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| lower_case.contains(phrase));
    let new_error = |kind: RpcErrorKind, hint: &str| {
        kind.with_message(format!(
            "Bigtable: {} ({:?}){hint}",
            redact(&text, [token]),
            status.code()
        ))
    };
    // A status with a source comes from the client's transport, not from the server.
    let is_transport_error = status.source().is_some();
    let mut error = match status.code() {
        _ if is_transport_error && contains_any(&["certificate"]) => {
            new_error(RpcErrorKind::Permanent, "; name a private CA's file in SSL_CERT_FILE")
        }
        Code::Unavailable if is_transport_error => new_error(RpcErrorKind::Unreachable, ""),
        _ if is_transport_error => new_error(RpcErrorKind::Transient, ""),
        Code::Unavailable | Code::ResourceExhausted => new_error(RpcErrorKind::Overloaded, ""),
        Code::DeadlineExceeded | Code::Cancelled => new_error(RpcErrorKind::TimedOut, ""),
        Code::Aborted => new_error(RpcErrorKind::Transient, ""),
        Code::Internal | Code::Unknown if contains_any(&STREAM_FAILURE_PHRASES) => {
            new_error(RpcErrorKind::Transient, "")
        }
        Code::FailedPrecondition if contains_any(&["being created", "creating"]) => {
            new_error(RpcErrorKind::Transient, "")
        }
        Code::FailedPrecondition if contains_any(&["profile", "transaction"]) => {
            new_error(RpcErrorKind::Permanent, PROFILE_HINT).with_setting("app_profile")
        }
        Code::Unauthenticated => new_error(RpcErrorKind::Unauthenticated, LOGIN_HINT),
        Code::PermissionDenied if lacks_scope(status) => {
            new_error(RpcErrorKind::Denied, SCOPE_HINT)
        }
        Code::PermissionDenied => new_error(RpcErrorKind::Denied, ROLE_HINT),
        Code::NotFound => new_error(RpcErrorKind::NotFound, NAMES_HINT),
        _ => new_error(RpcErrorKind::Permanent, ""),
    };
    error.retry_after = status.get_details_retry_info().and_then(|info| info.retry_delay);
    error.cookies = get_routing_cookies(status.metadata());
    let mut causes = std::iter::successors(status.source(), |&cause| cause.source());
    error.is_unapplied = causes.any(|cause| cause.is::<ConnectError>());
    error
}

pub fn lacks_scope(status: &Status) -> bool {
    let reason = status.get_details_error_info().map(|info| info.reason);
    reason.as_deref() == Some("ACCESS_TOKEN_SCOPE_INSUFFICIENT")
        || status.message().contains("insufficient authentication scopes")
}

pub fn get_routing_cookies(metadata: &MetadataMap) -> Cookies {
    let cookie = |entry| match entry {
        KeyAndValueRef::Ascii(name, value) if name.as_str().starts_with("x-goog-cbt-cookie") => {
            Some((name.as_str().into(), value.to_str().ok()?.into()))
        }
        _ => None,
    };
    metadata.iter().filter_map(cookie).collect()
}

/// Converts the status of one entry of a batch to the type of a whole call's status.
pub fn convert_entry_status(status: &rpc::Status) -> Status {
    Status::with_details(status.code.into(), &status.message, status.encode_to_vec().into())
}
