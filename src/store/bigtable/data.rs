//! Reads and writes rows.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::{
    CheckAndMutateRowRequest, MutateRowsRequest, MutateRowsResponse, RateLimitInfo,
    ReadRowsRequest, ReadRowsResponse, SampleRowKeysRequest,
};
use tonic::{Request, Streaming};

use super::connection::RequestContext;
use super::rows::ChunkAssembler;
use super::{Bigtable, filters, mutations, status};
use crate::net::retry::{RpcError, RpcErrorKind, RpcResult};
use crate::parallel::lock;
use crate::store::{
    CellMutation, CompareAndSwap, KeySet, Query, RateLimitHint, Row, RowOutcome, RowStream,
    Timestamp,
};

/// A read of up to this many keys does not justify opening a bulk channel.
const MAX_SINGLE_ROW_CHANNEL_KEYS: usize = 16;
const NO_LIMIT: i64 = 0;
const MAX_HINT_PERIOD: Duration = Duration::from_secs(3600);

impl Bigtable {
    async fn build_data_request<T>(&self, message: T) -> RpcResult<(Request<T>, RequestContext)> {
        let routing = [("table_name", &*self.table_path), ("app_profile_id", &*self.app_profile)];
        self.connection.build_request(message, &routing).await
    }

    pub(super) async fn sample_row_keys(&self) -> RpcResult<Vec<Vec<u8>>> {
        let message = SampleRowKeysRequest {
            table_name: self.table_path.clone(),
            app_profile_id: self.app_profile.clone(),
            ..Default::default()
        };
        let (request, context) = self.build_data_request(message).await?;
        let samples = async {
            let samples =
                self.connection.get_bulk_client().sample_row_keys(request).await?.into_inner();
            samples.map_ok(|sample| sample.row_key).try_collect().await
        };
        samples.await.map_err(|status| context.classify_status(&status))
    }

    pub(super) async fn read_rows(&self, query: &Query) -> RpcResult<RowStream> {
        let mut client = match &query.keys {
            KeySet::Listed(keys) if keys.len() <= MAX_SINGLE_ROW_CHANNEL_KEYS => {
                self.connection.get_single_row_client()
            }
            _ => self.connection.get_bulk_client(),
        };
        let message = ReadRowsRequest {
            table_name: self.table_path.clone(),
            app_profile_id: self.app_profile.clone(),
            rows: Some(filters::build_row_set(&query.keys)),
            filter: Some(filters::build_query_filter(query)),
            rows_limit: query.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(NO_LIMIT),
            ..Default::default()
        };
        let (request, context) = self.build_data_request(message).await?;
        let response =
            client.read_rows(request).await.map_err(|status| context.classify_status(&status))?;
        let reader = ReadRowsStream {
            responses: response.into_inner(),
            assembler: ChunkAssembler::default(),
            context,
        };
        let rows = stream::try_unfold(reader, async |mut reader| {
            Ok(reader.next_rows().await?.map(|rows| (rows, reader)))
        });
        Ok(rows.boxed())
    }

    pub(super) async fn mutate_rows(
        &self,
        rows: &[&[CellMutation<'_>]],
        timestamp: Timestamp,
    ) -> RpcResult<Vec<RowOutcome>> {
        let message = MutateRowsRequest {
            table_name: self.table_path.clone(),
            app_profile_id: self.app_profile.clone(),
            ..Default::default()
        };
        let encoded = mutations::encode_request(&message, rows, timestamp);
        let (mut request, context) = self.build_data_request(encoded).await?;
        request.set_timeout(self.write_timeout);

        let mut outcomes = vec![None; rows.len()];
        let received = async {
            let mut responses = self.connection.mutate_rows(request).await?;
            while let Some(response) = responses.message().await? {
                if let Some(hint) = response.rate_limit_info.and_then(parse_rate_limit_hint) {
                    *lock(&self.rate_limit_hint) = Some(hint);
                }
                record_outcomes(response, &context, &mut outcomes);
            }
            responses.trailers().await
        };
        let missing_entry_error = match received.await {
            Ok(trailers) => RpcError {
                cookies: status::get_routing_cookies(&trailers.unwrap_or_default()),
                ..RpcErrorKind::Transient
                    .with_message("Bigtable returned no status for some rows of a batch")
            },
            Err(status) => context.classify_status(&status),
        };
        let complete_outcome = |outcome: Option<RowOutcome>| {
            let mut outcome = outcome.unwrap_or_else(|| Err(missing_entry_error.clone().into()));
            if let Err(error) = &mut outcome {
                error.cookies = missing_entry_error.cookies.clone();
            }
            outcome
        };
        Ok(outcomes.into_iter().map(complete_outcome).collect())
    }

    pub(super) async fn check_and_mutate_row(&self, swap: CompareAndSwap<'_>) -> RpcResult<bool> {
        let mut message = CheckAndMutateRowRequest {
            table_name: self.table_path.clone(),
            app_profile_id: self.app_profile.clone(),
            row_key: swap.key.into(),
            predicate_filter: Some(filters::build_value_predicate(swap.column, swap.expected)),
            ..Default::default()
        };
        let must_match = swap.expected.is_some();
        let mutations = mutations::build_overwrite(swap.column, swap.new);
        if must_match {
            message.true_mutations = mutations;
        } else {
            message.false_mutations = mutations;
        }
        let (request, context) = self.build_data_request(message).await?;
        let response = self.connection.get_single_row_client().check_and_mutate_row(request).await;
        let response = response.map_err(|status| context.classify_status(&status))?;
        Ok(response.into_inner().predicate_matched == must_match)
    }
}

/// A server with flow control disabled may send zeros.
fn parse_rate_limit_hint(info: RateLimitInfo) -> Option<RateLimitHint> {
    let period = Duration::try_from(info.period?).ok()?.min(MAX_HINT_PERIOD);
    (info.factor > 0.0 && !period.is_zero())
        .then_some(RateLimitHint { factor: info.factor, period })
}

/// A row counts as written only if it has an OK entry and no failed one.
fn record_outcomes(
    response: MutateRowsResponse,
    context: &RequestContext,
    outcomes: &mut [Option<RowOutcome>],
) {
    for entry in response.entries {
        let outcome = usize::try_from(entry.index).ok().and_then(|index| outcomes.get_mut(index));
        let (Some(outcome), Some(status)) = (outcome, entry.status) else { continue };
        if status.code != 0 {
            *outcome =
                Some(Err(context.classify_status(&status::convert_entry_status(&status)).into()));
        } else if outcome.is_none() {
            *outcome = Some(Ok(()));
        }
    }
}

struct ReadRowsStream {
    responses: Streaming<ReadRowsResponse>,
    assembler: ChunkAssembler,
    context: RequestContext,
}

impl ReadRowsStream {
    async fn next_rows(&mut self) -> RpcResult<Option<Vec<Row>>> {
        let new_error = |reason| {
            RpcErrorKind::Permanent.with_message(format!("Bigtable sent an invalid scan: {reason}"))
        };
        match self
            .responses
            .message()
            .await
            .map_err(|status| self.context.classify_status(&status))?
        {
            Some(response) => self.assembler.push_response(response).map(Some).map_err(new_error),
            None if self.assembler.is_between_rows() => Ok(None),
            None => Err(RpcErrorKind::Transient.with_message("Bigtable ended a scan within a row")),
        }
    }
}
