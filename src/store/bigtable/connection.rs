//! Channels, and the headers that every request carries.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use base64::prelude::*;
use googleapis_tonic_google_bigtable_admin_v2::google::bigtable::admin::v2::bigtable_instance_admin_client::BigtableInstanceAdminClient;
use googleapis_tonic_google_bigtable_admin_v2::google::bigtable::admin::v2::bigtable_table_admin_client::BigtableTableAdminClient;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::bigtable_client::BigtableClient;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::{FeatureFlags, MutateRowsResponse};
use prost::Message;
use bytes::BufMut;
use tonic::codec::{Codec, EncodeBuf, Encoder};
use tonic_prost::ProstDecoder;
use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status, Streaming};
use url::{Url, form_urlencoded};

use super::settings::Endpoints;
use super::status::classify_status;
use crate::error::{Result, format_with_causes};
use crate::net::google::Credentials;
use crate::net::permit::WritePermit;
use crate::net::redact;
use crate::net::retry::{self, RpcError, RpcErrorKind, RpcResult};
use crate::net::socket::{Connector, find_proxy};

const USER_AGENT: &str = concat!("wordcount-bigtable/", env!("CARGO_PKG_VERSION"));
const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// One for each batch in flight: a connection starts with a small flow-control window, and two
/// batches that shared it would both arrive a round trip later.
pub const BULK_CHANNELS: usize = 16;

pub struct Connection {
    admin: Channel,
    /// Separate from `bulk`, so that a lease renewal never queues behind batches.
    single_row: Channel,
    /// A write holds a clone of the `Arc` until the server has received it.
    bulk: [Arc<Channel>; BULK_CHANNELS],
    next_bulk_index: AtomicUsize,
    pub endpoints: Endpoints,
}

/// The credentials of a request, for redacting its errors and refreshing a rejected token.
pub struct RequestContext {
    token: String,
    credentials: Option<Arc<Credentials>>,
}

impl Connection {
    /// Connects on first use.
    pub fn new(endpoints: Endpoints, permit: Option<&WritePermit>) -> Result<Self> {
        let get_endpoint = |url: &Url| {
            build_endpoint(url, endpoints.credentials.is_none()).map_err(|error| {
                RpcErrorKind::Permanent
                    .with_message(format!("{url}: {}", format_with_causes(&error)))
            })
        };
        let connect = |endpoint: &Endpoint| {
            // gRPC can use a proxy only through a CONNECT tunnel.
            let proxy =
                find_proxy(endpoint.uri()).filter(|_| endpoint.uri().scheme_str() == Some("https"));
            endpoint.connect_with_connector_lazy(Connector { permit: permit.cloned(), proxy })
        };
        let data = get_endpoint(&endpoints.data_url)?;
        let single_row = connect(&data);
        let admin = if endpoints.admin_url == endpoints.data_url {
            single_row.clone()
        } else {
            connect(&get_endpoint(&endpoints.admin_url)?)
        };
        Ok(Self {
            admin,
            single_row,
            bulk: std::array::from_fn(|_| connect(&data).into()),
            next_bulk_index: 0.into(),
            endpoints,
        })
    }

    pub fn get_address(&self) -> &str {
        self.endpoints.data_url.authority()
    }

    pub fn get_table_admin_client(&self) -> BigtableTableAdminClient<Channel> {
        BigtableTableAdminClient::new(self.admin.clone())
    }

    pub fn get_instance_admin_client(&self) -> BigtableInstanceAdminClient<Channel> {
        BigtableInstanceAdminClient::new(self.admin.clone())
    }

    pub fn get_single_row_client(&self) -> BigtableClient<Channel> {
        BigtableClient::new(self.single_row.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn get_bulk_client(&self) -> BigtableClient<Channel> {
        BigtableClient::new(self.next_bulk_channel()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    fn next_bulk_channel(&self) -> Channel {
        Channel::clone(&self.bulk[self.next_bulk_index.fetch_add(1, Relaxed) % BULK_CHANNELS])
    }

    /// The first of the channels with the fewest writes. One that has been used is connected and
    /// has grown its flow-control window, which saves a batch several round trips.
    fn reserve_write_channel(&self) -> Arc<Channel> {
        let least_busy = self.bulk.iter().min_by_key(|channel| Arc::strong_count(channel));
        least_busy.expect("BULK_CHANNELS is not zero").clone()
    }

    pub fn is_emulator(&self) -> bool {
        self.endpoints.credentials.is_none()
    }

    pub async fn mutate_rows(
        &self,
        request: Request<Vec<u8>>,
    ) -> Result<Streaming<MutateRowsResponse>, Status> {
        let channel = self.reserve_write_channel();
        let mut client = tonic::client::Grpc::new(Channel::clone(&channel))
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        client.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let path = http::uri::PathAndQuery::from_static("/google.bigtable.v2.Bigtable/MutateRows");
        Ok(client.server_streaming(request, path, PreEncodedCodec).await?.into_inner())
    }

    /// Wraps `message` with its routing parameters and a current token.
    pub async fn build_request<T>(
        &self,
        message: T,
        routing: &[(&str, &str)],
    ) -> RpcResult<(Request<T>, RequestContext)> {
        let routing =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(routing).finish();
        let mut headers = vec![
            ("x-goog-request-params", routing),
            ("bigtable-features", self.encode_feature_flags()),
        ];
        let cookies = retry::get_cookies();
        headers.extend(cookies.iter().map(|(name, value)| (&**name, value.clone())));
        let mut token = String::new();
        if let Some(credentials) = &self.endpoints.credentials {
            token = credentials.get_token().await.map_err(RpcError::mark_unapplied)?;
            headers.push(("authorization", format!("Bearer {token}")));
            headers.extend(
                credentials.get_quota_project().map(|project| ("x-goog-user-project", project)),
            );
        }
        let mut request = Request::new(message);
        for (name, value) in headers {
            let new_error =
                || RpcErrorKind::Permanent.with_message(format!("the {name} header is invalid"));
            let mut value = AsciiMetadataValue::try_from(value).map_err(|_| new_error())?;
            value.set_sensitive(name == "authorization");
            let name: AsciiMetadataKey = name.parse().map_err(|_| new_error())?;
            request.metadata_mut().insert(name, value);
        }
        Ok((request, RequestContext { token, credentials: self.endpoints.credentials.clone() }))
    }

    fn encode_feature_flags(&self) -> String {
        let flags = FeatureFlags {
            retry_info: true,
            routing_cookie: true,
            mutate_rows_rate_limit: true,
            mutate_rows_rate_limit2: true,
            // Lets a filtered scan report progress. The emulator would send one response for every
            // row that the filter omits.
            last_scanned_row_responses: !self.is_emulator(),
            ..FeatureFlags::default()
        };
        BASE64_URL_SAFE.encode(flags.encode_to_vec())
    }
}

impl RequestContext {
    pub fn classify_status(&self, status: &Status) -> RpcError {
        if status.code() == Code::Unauthenticated
            && let Some(credentials) = &self.credentials
        {
            credentials.invalidate_token();
        }
        classify_status(status, &self.token)
    }

    /// Returns the server's message without the token.
    pub fn format_message(&self, status: &Status) -> String {
        format!("Bigtable: {}", redact(status.message(), [&*self.token]))
    }
}

/// Sends a `MutateRowsRequest` that is already encoded.
struct PreEncodedCodec;

impl Codec for PreEncodedCodec {
    type Encode = Vec<u8>;
    type Decode = MutateRowsResponse;
    type Encoder = Self;
    type Decoder = ProstDecoder<MutateRowsResponse>;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::default()
    }
}

impl Encoder for PreEncodedCodec {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, request: Vec<u8>, buffer: &mut EncodeBuf) -> Result<(), Status> {
        buffer.put_slice(&request);
        Ok(())
    }
}

fn build_endpoint(url: &Url, is_emulator: bool) -> Result<Endpoint, tonic::transport::Error> {
    let mut endpoint = Endpoint::from_shared(url.to_string())?
        .user_agent(USER_AGENT)?
        .connect_timeout(Duration::from_secs(10))
        // h2 closes the connection once unread small frames, such as rows, exceed half its window.
        .initial_stream_window_size(1 << 20)
        .initial_connection_window_size(32 << 20);
    if url.scheme() == "https" {
        endpoint = endpoint.tls_config(ClientTlsConfig::new().with_enabled_roots())?;
    }
    // Pings detect a dead connection, but the emulator answers them with GOAWAY.
    if !is_emulator {
        endpoint = endpoint
            .http2_keep_alive_interval(Duration::from_secs(30))
            .keep_alive_timeout(Duration::from_secs(10));
    }
    Ok(endpoint)
}
