//! An HTTP proxy in front of the real gateway, which injects the faults that a policy returns.

use std::sync::{Arc, Mutex};

use super::get_gateway_url;
use crate::support::http::{self, Reply, Request};

/// Every error status that the program treats differently, and some that it does not know.
pub const ERROR_STATUSES: [u16; 14] =
    [302, 400, 401, 403, 404, 408, 409, 410, 413, 429, 500, 502, 503, 504];

#[derive(Clone, Copy, Debug)]
pub enum HttpFault {
    None,
    /// Responds with this status, and drops the request.
    Reject(u16),
    /// Applies the request, and responds with this status.
    LoseResponse(u16),
    /// Responds with this status, and applies a mutation at `deliver_late_requests`.
    DeliverLate(u16),
    /// Keeps only so many rows of a read's response, which stays well-formed.
    TruncateRows(usize),
}

pub struct GatewayProxy {
    pub address: String,
    late_requests: Arc<Mutex<Vec<Request>>>,
}

impl GatewayProxy {
    pub fn start(policy: impl FnMut(&Request) -> HttpFault + Send + 'static) -> Self {
        let late_requests = Arc::new(Mutex::new(Vec::new()));
        let (policy, queue) = (Mutex::new(policy), late_requests.clone());
        let address = http::serve(move |request| {
            let fault = policy.lock().unwrap()(&request);
            let forward = || request.clone().send(&get_gateway_url());
            match fault {
                HttpFault::None => forward(),
                HttpFault::Reject(status) => Reply::new(status, "injected"),
                HttpFault::LoseResponse(status) => {
                    forward();
                    Reply::new(status, "injected")
                }
                HttpFault::DeliverLate(status) => {
                    queue.lock().unwrap().extend(is_mutation(&request).then_some(request));
                    Reply::new(status, "injected")
                }
                HttpFault::TruncateRows(row_count) => truncate_rows(&request, forward(), row_count),
            }
        });
        Self { address, late_requests }
    }

    /// Returns the number of delivered requests.
    pub fn deliver_late_requests(&self) -> usize {
        let requests = std::mem::take(&mut *self.late_requests.lock().unwrap());
        for request in &requests {
            let status = request.clone().send(&get_gateway_url()).status;
            assert!([200, 304].contains(&status), "status {status} for {}", request.target);
        }
        requests.len()
    }
}

/// Returns true for a put, a delete or a conditional write.
pub fn is_mutation(request: &Request) -> bool {
    ["PUT", "DELETE"].contains(&&*request.method) && !request.target.contains("/scanner")
}

/// Returns true for a put or a delete that is not conditional.
pub fn is_row_write(request: &Request) -> bool {
    is_mutation(request) && !request.target.contains("?check=")
}

/// A `CellSet` whose rows stay encoded.
#[derive(prost::Message)]
pub struct EncodedCellSet {
    #[prost(bytes, repeated, tag = "1")]
    pub rows: Vec<Vec<u8>>,
}

/// Shortens `reply` as the endpoint of `request` would after `row_count` rows.
pub fn truncate_rows(request: &Request, reply: Reply, row_count: usize) -> Reply {
    use prost::Message;
    let is_endpoint = |name: &str| request.method == "GET" && request.target.contains(name);
    let is_protobuf = request.header("accept").contains("protobuf");
    if reply.status != 200 {
        return reply;
    }
    if is_endpoint("/*?") && is_protobuf {
        // This response is a single frame of at most one row.
        return if row_count == 0 { Reply::new(200, "") } else { reply };
    }
    if is_endpoint("/*?") || is_endpoint("/regions") {
        let mut json: serde_json::Value = serde_json::from_slice(&reply.body).unwrap();
        let field = if is_endpoint("/regions") { "Region" } else { "Row" };
        json[field].as_array_mut().unwrap().truncate(row_count);
        return Reply::new(200, json.to_string());
    }
    if !is_protobuf || request.method != "GET" {
        return reply;
    }
    let mut cells = EncodedCellSet::decode(&*reply.body).unwrap();
    cells.rows.truncate(row_count);
    match row_count {
        0 if is_endpoint("/multiget") => Reply::new(404, "No rows found.\r\n"),
        0 => Reply::new(204, ""),
        _ => Reply::new(200, cells.encode_to_vec()),
    }
}
