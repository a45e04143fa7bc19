//! A gRPC server in front of the real emulator. It enforces the limits that the emulator ignores,
//! and injects the faults that a test's policy asks for.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::*;
use bytes::{Buf, BufMut, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use googleapis_tonic_google_bigtable_admin_v2::google::bigtable::admin::v2::CreateTableRequest;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::{
    CheckAndMutateRowRequest, FeatureFlags, MutateRowsRequest, MutateRowsResponse, RateLimitInfo,
    ReadRowsRequest, ReadRowsResponse, mutate_rows_response, mutation,
    read_rows_response::CellChunk,
};
use googleapis_tonic_google_bigtable_v2::google::rpc;
use prost::Message;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::MetadataMap;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status, Streaming};

use super::emulator::Emulator;
use super::{RUNTIME, Sandbox};

#[derive(Clone)]
pub struct Call {
    pub method: String,
    pub headers: MetadataMap,
    /// The rows of a MutateRows, or the splits of a CreateTable.
    pub keys: Vec<Vec<u8>>,
    /// The filter of a ReadRows, in its `Debug` format.
    pub filter: String,
}

impl Call {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn is_write(&self) -> bool {
        self.method == "MutateRows"
    }

    fn accepts_rate_limit_hints(&self) -> bool {
        let flags = BASE64_URL_SAFE.decode(self.header("bigtable-features")).unwrap();
        self.is_write() && FeatureFlags::decode(&*flags).unwrap().mutate_rows_rate_limit2
    }
}

#[derive(Clone, Debug)]
pub enum Fault {
    None,
    /// Fails without effect.
    Reject(Status),
    /// Takes effect, but fails after this many response messages.
    BreakStream(usize, Code),
    /// Takes effect after a delay, unless the client has cancelled it.
    Delay(Duration),
    /// Fails with this code. A mutation then takes effect at `deliver_late_requests`.
    DeliverLate(Code),
    /// Each entry of a MutateRows fails with this code, and takes effect in the same way.
    DeliverEntriesLate(Code),
    /// Every nth entry is not applied, and gets this status or none at all.
    FailEntries(usize, Option<Code>),
    /// Splits each row of a scan into chunks, after a partial row that is reset.
    Rechunk,
    /// Has no effect, and gets this encoded response.
    Respond(Vec<u8>),
    /// Takes effect after a delay. A MutateRows response has this hint, if the client accepts any.
    RateLimitHint {
        delay: Duration,
        factor: f64,
        period: Duration,
    },
}

/// Returns every gRPC status code but OK.
pub fn list_error_codes() -> Vec<Code> {
    (1..=Code::Unauthenticated as i32).map(Code::from).collect()
}

type Policy = dyn FnMut(&Call) -> Fault + Send;

pub struct Proxy {
    pub address: String,
    state: Arc<ProxyState>,
    server: tokio::task::AbortHandle,
}

struct ProxyState {
    upstream: Channel,
    policy: Mutex<Box<Policy>>,
    calls: Mutex<Vec<Call>>,
    violations: Mutex<Vec<String>>,
    /// The path and the body of each delayed request.
    late_requests: Mutex<Vec<(String, Bytes)>>,
}

impl Proxy {
    pub fn start(emulator: &Emulator, policy: impl FnMut(&Call) -> Fault + Send + 'static) -> Self {
        let state = Arc::new(ProxyState {
            upstream: emulator.channel.clone(),
            policy: Mutex::new(Box::new(policy)),
            calls: Mutex::default(),
            violations: Mutex::default(),
            late_requests: Mutex::default(),
        });
        let shared = state.clone();
        // On the wire a unary call is a stream of one message, so one handler serves every method.
        let service = tower::service_fn(move |request: http::Request<tonic::body::Body>| {
            let (state, path) = (shared.clone(), request.uri().path().to_owned());
            let handler =
                tower::service_fn(move |request| state.clone().handle(path.clone(), request));
            async move {
                let mut grpc =
                    tonic::server::Grpc::new(RawCodec).max_decoding_message_size(256 << 20);
                Ok::<_, !>(grpc.server_streaming(handler, request).await)
            }
        });
        let incoming = RUNTIME.block_on(async {
            TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true))
        });
        let address = incoming.local_addr().unwrap().to_string();
        let server =
            RUNTIME.spawn(Server::builder().serve_with_incoming(service, incoming)).abort_handle();
        Self { address, state, server }
    }

    /// Returns a sandbox whose `BIGTABLE_EMULATOR_HOST` is this proxy.
    pub fn sandbox(&self) -> Sandbox {
        Sandbox::new().with_env("BIGTABLE_EMULATOR_HOST", &self.address)
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.calls.lock().unwrap().clone()
    }

    /// Returns the number of delivered requests.
    pub fn deliver_late_requests(&self) -> usize {
        let late_requests = std::mem::take(&mut *self.state.late_requests.lock().unwrap());
        for (path, body) in &late_requests {
            RUNTIME.block_on(async {
                let mut responses =
                    self.state.forward(path, body.clone()).await.unwrap().into_inner();
                while responses.message().await.unwrap().is_some() {}
            });
        }
        late_requests.len()
    }

    pub fn count_sent_rows(&self) -> usize {
        self.calls().iter().filter(|call| call.is_write()).map(|call| call.keys.len()).sum()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
        let violations = self.state.violations.lock().unwrap();
        assert!(violations.is_empty() || std::thread::panicking(), "{violations:?}");
    }
}

type ResponseStream = stream::BoxStream<'static, Result<Bytes, Status>>;

impl ProxyState {
    async fn forward(&self, path: &str, body: Bytes) -> Result<Response<Streaming<Bytes>>, Status> {
        let mut upstream =
            tonic::client::Grpc::new(self.upstream.clone()).max_decoding_message_size(256 << 20);
        upstream.ready().await.unwrap();
        upstream.server_streaming(Request::new(body), path.parse().unwrap(), RawCodec).await
    }

    async fn handle(
        self: Arc<Self>,
        path: String,
        request: Request<Bytes>,
    ) -> Result<Response<ResponseStream>, Status> {
        let (headers, _, mut body) = request.into_parts();
        let mut call = Call {
            method: path.rsplit('/').next().unwrap().into(),
            headers,
            keys: Vec::new(),
            filter: String::new(),
        };
        if let Err(limit) = enforce_limits(&mut call, &body) {
            self.violations.lock().unwrap().push(format!("{}: {limit}", call.method));
            return Err(Status::invalid_argument(limit));
        }
        self.calls.lock().unwrap().push(call.clone());
        let fault = self.policy.lock().unwrap()(&call);
        match &fault {
            Fault::Reject(status) => return Err(status.clone()),
            Fault::Respond(response) => {
                return Ok(Response::new(stream::iter([Ok(response.clone().into())]).boxed()));
            }
            // The emulator would crash on these.
            _ if path.contains("InstanceAdmin") || call.method == "TestIamPermissions" => {
                return Err(Status::unimplemented("not in the emulator"));
            }
            Fault::Delay(delay) | Fault::RateLimitHint { delay, .. } => {
                tokio::time::sleep(*delay).await
            }
            Fault::DeliverLate(code) if call.method.contains("Mutate") => {
                self.late_requests.lock().unwrap().push((path, body));
                return Err(Status::new(*code, "injected"));
            }
            Fault::DeliverEntriesLate(code) if call.is_write() => {
                self.late_requests.lock().unwrap().push((path, body));
                let response = encode_entry_statuses(call.keys.len(), 1, Some(*code));
                return Ok(Response::new(stream::iter([Ok(response)]).boxed()));
            }
            Fault::FailEntries(step, _) if call.is_write() => {
                let mut request = MutateRowsRequest::decode(body).unwrap();
                let mut indexes = 0..;
                request.entries.retain(|_| indexes.next().unwrap() % step != 0);
                body = request.encode_to_vec().into();
            }
            _ => {}
        }
        let responses = self.forward(&path, body).await;
        let responses = match (fault, responses) {
            (Fault::FailEntries(step, code), _) if call.is_write() => {
                stream::iter([Ok(encode_entry_statuses(call.keys.len(), step, code))]).boxed()
            }
            (Fault::RateLimitHint { factor, period, .. }, responses)
                if call.accepts_rate_limit_hints() =>
            {
                let add_hint = move |response: Bytes| {
                    let mut response = MutateRowsResponse::decode(response).unwrap();
                    let period = period.try_into().ok();
                    response.rate_limit_info = Some(RateLimitInfo { period, factor });
                    response.encode_to_vec().into()
                };
                responses?.into_inner().map_ok(add_hint).boxed()
            }
            (Fault::BreakStream(message_count, code), responses) => {
                let failure = stream::once(async move {
                    // Lets the preceding messages be sent first.
                    tokio::time::sleep(Duration::from_millis(2)).await;
                    Err(Status::new(code, "stream terminated by RST_STREAM"))
                });
                responses?.into_inner().take(message_count).chain(failure).boxed()
            }
            (Fault::Rechunk, responses) if call.method == "ReadRows" => responses?
                .into_inner()
                .flat_map(|response| {
                    stream::iter(response.map_or_else(|status| vec![Err(status)], rechunk))
                })
                .boxed(),
            (_, responses) => responses?.into_inner().boxed(),
        };
        Ok(Response::new(responses))
    }
}

/// Also records the keys and the filter in `call`.
fn enforce_limits(call: &mut Call, body: &[u8]) -> Result<(), &'static str> {
    let require = |condition: bool, limit| if condition { Ok(()) } else { Err(limit) };
    let routing = call.header("x-goog-request-params").to_owned();
    let routes_to = |field: &str, name: &str| {
        routing.split('&').next() == Some(&format!("{field}={}", name.replace('/', "%2F")))
    };
    require(routing.contains("=projects%2F"), "a routing header")?;
    require(
        call.header("user-agent").starts_with("wordcount-bigtable/")
            || call.header("user-agent").contains("grpc-go"),
        "a user agent",
    )?;
    match &*call.method {
        "MutateRows" => {
            let request = MutateRowsRequest::decode(body).unwrap();
            require(routes_to("table_name", &request.table_name), "routing to the table")?;
            let mutations: Vec<_> =
                request.entries.iter().flat_map(|entry| &entry.mutations).collect();
            require((1..=100_000).contains(&mutations.len()), "1 to 100,000 mutations")?;
            let is_valid = |mutation: &mutation::Mutation| match mutation {
                mutation::Mutation::SetCell(cell) => {
                    cell.timestamp_micros > 0 && cell.timestamp_micros % 1000 == 0
                }
                other => matches!(other, mutation::Mutation::DeleteFromColumn(_)),
            };
            require(
                mutations.iter().all(|one| is_valid(one.mutation.as_ref().unwrap())),
                "mutations that are safe to resend",
            )?;
            call.keys = request.entries.into_iter().map(|entry| entry.row_key).collect();
        }
        "CreateTable" => {
            let request = CreateTableRequest::decode(body).unwrap();
            require(routes_to("parent", &request.parent), "routing to the instance")?;
            require(request.initial_splits.len() <= 100, "100 splits")?;
            call.keys = request.initial_splits.into_iter().map(|split| split.key).collect();
        }
        "CheckAndMutateRow" => {
            let filter = CheckAndMutateRowRequest::decode(body).unwrap().predicate_filter.unwrap();
            require(filter.encoded_len() <= 20_480, "a filter of 20,480 bytes")?;
        }
        "ReadRows" => {
            let request = ReadRowsRequest::decode(body).unwrap();
            require(routes_to("table_name", &request.table_name), "routing to the table")?;
            require(body.len() <= 512 << 10, "a request of 512 KiB")?;
            let filter = request.filter.unwrap();
            call.filter = format!("{filter:?}");
            require(filter.encoded_len() <= 20_480, "a filter of 20,480 bytes")?;
            let rows = request.rows.unwrap_or_default();
            require(
                rows.row_keys.len() + rows.row_ranges.len() > 0,
                "a row set, as none means the whole table",
            )?;
            require(
                rows.row_keys.iter().all(|key| (1..=4096).contains(&key.len())),
                "keys of 1 to 4,096 bytes",
            )?;
        }
        _ => {}
    }
    require(call.keys.iter().all(|key| (1..=4096).contains(&key.len())), "keys of 1 to 4,096 bytes")
}

fn encode_entry_statuses(entries: usize, step: usize, code: Option<Code>) -> Bytes {
    let entries = (0..entries).rev().filter_map(|index| {
        let code = if index % step == 0 { code? } else { Code::Ok };
        let status =
            rpc::Status { code: code as i32, message: "injected".into(), details: Vec::new() };
        Some(mutate_rows_response::Entry { index: index as i64, status: Some(status) })
    });
    MutateRowsResponse { entries: entries.collect(), ..Default::default() }.encode_to_vec().into()
}

fn rechunk(response: Bytes) -> Vec<Result<Bytes, Status>> {
    use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::read_rows_response::cell_chunk::RowStatus;
    let cells = ReadRowsResponse::decode(response).unwrap().chunks;
    let discarded_chunk = CellChunk { value: b"junk".into(), row_status: None, ..cells[0].clone() };
    let mut chunks = vec![
        discarded_chunk,
        CellChunk { row_status: Some(RowStatus::ResetRow(true)), ..Default::default() },
    ];
    for mut cell in cells {
        if cell.value.is_empty() {
            chunks.push(cell);
            continue;
        }
        cell.value_size = cell.value.len() as i32;
        let rest = CellChunk {
            value: cell.value.split_off(1),
            row_status: cell.row_status.take(),
            ..Default::default()
        };
        chunks.extend([cell, rest]);
    }
    let message = |chunks: &[CellChunk]| {
        ReadRowsResponse { chunks: chunks.into(), ..Default::default() }.encode_to_vec()
    };
    chunks.chunks(3).map(|chunks| Ok(message(chunks).into())).collect()
}

/// Forwards messages as bytes.
struct RawCodec;

impl Codec for RawCodec {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for RawCodec {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf) -> Result<(), Status> {
        buffer.put(message);
        Ok(())
    }
}

impl Decoder for RawCodec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
