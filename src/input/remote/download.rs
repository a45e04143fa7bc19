//! Readers of remote files: a large file is streamed, and a small one is fetched in one request.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::client::{
    RemoteClient, ResponseBody, UrlParts, block_on, create_changed_error, create_retry_policy,
    get_runtime,
};
use crate::error::{Error, InputProblem, Result};
use crate::input::storage::backend::{Reader, RemoteAccess, Source};
use crate::net::retry::{RetryPolicy, RetryableRequest, RpcErrorKind, RpcResult};

/// Bytes requested beyond the end of a split, where its last word or line is likely to end.
const OVERSHOOT: u64 = 32 << 10;

/// Frames of a response body that are buffered ahead of the reader. Each has up to 400 kB.
const READ_AHEAD_FRAMES: usize = 4;

pub fn start_download(
    client: Arc<dyn RemoteClient>,
    source: Source,
    range: Range<u64>,
) -> io::Result<Reader<'static>> {
    if source.is_small_object() && range.start == 0 {
        let access = source.access.clone();
        let task = get_runtime()?.spawn(fetch_object(client, source));
        return Ok(Box::new(PrefetchedObject { task, access, content: None, has_failed: false }));
    }
    Ok(Box::new(ResumableDownload {
        client,
        source,
        position: range.start,
        request_size: range.end - range.start,
        response: None,
        frame: Bytes::new(),
    }))
}

async fn fetch_object(client: Arc<dyn RemoteClient>, source: Source) -> Result<Vec<u8>> {
    let size = source.size.unwrap_or(0);
    if size == 0 {
        return Ok(Vec::new());
    }
    let (client, source) = (&*client, &source);
    let attempt = || async move {
        let body = client.fetch_range(UrlParts::parse(&source.path).key, source, 0..size).await?;
        let content: Vec<u8> = body.map_ok(Vec::from).try_concat().await?;
        if content.len() as u64 == size { Ok(content) } else { Err(create_changed_error()) }
    };
    create_retry_policy(&source.access).run(attempt).await
}

/// A download that runs in the background from the moment it is opened.
struct PrefetchedObject {
    task: JoinHandle<Result<Vec<u8>>>,
    access: RemoteAccess,
    content: Option<io::Cursor<Vec<u8>>>,
    /// A completed task must not be awaited again.
    has_failed: bool,
}

impl Read for PrefetchedObject {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(content) = &mut self.content {
            return content.read(buffer);
        }
        if self.has_failed {
            return Err(InputProblem::Unreadable(io::Error::other("the download failed")).into());
        }
        let joined = async { (&mut self.task).await.unwrap_or(Err(Error::Cancelled)) };
        let result = block_on(&self.access, joined);
        self.has_failed = result.is_err();
        self.content.insert(io::Cursor::new(result.map_err(InputProblem::Unreadable)?)).read(buffer)
    }
}

impl Drop for PrefetchedObject {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct ResumableDownload {
    client: Arc<dyn RemoteClient>,
    source: Source,
    /// The offset after the last byte received. A retry resumes here.
    position: u64,
    /// The bytes to request at a time, without [`OVERSHOOT`].
    request_size: u64,
    /// The open response, and the file offset at which it ends.
    response: Option<(ResponseBody, u64)>,
    /// Received bytes that have not been read yet.
    frame: Bytes,
}

impl ResumableDownload {
    async fn send_request(&mut self) -> RpcResult<(ResponseBody, u64)> {
        let end = self.position.saturating_add(self.request_size).saturating_add(OVERSHOOT);
        let end = end.min(self.source.size.unwrap_or(0));
        let key = UrlParts::parse(&self.source.path).key;
        let body = self.client.fetch_range(key, &self.source, self.position..end).await?;
        Ok((spawn_read_ahead(body), end))
    }

    async fn receive_frame(&mut self) -> RpcResult<Bytes> {
        let (mut body, end) = match self.response.take() {
            Some(response) => response,
            None => self.send_request().await?,
        };
        let Some(frame) = body.try_next().await? else {
            return Err(RpcErrorKind::Transient.with_message("the download ended early"));
        };
        self.position += frame.len() as u64;
        if self.position > end {
            let message = "the server sent more bytes than the requested range";
            return Err(RpcErrorKind::Permanent.with_message(message));
        }
        self.response = (self.position < end).then_some((body, end));
        Ok(frame)
    }
}

/// Receives `body` in a background task, which ends when the returned stream is dropped.
fn spawn_read_ahead(mut body: ResponseBody) -> ResponseBody {
    let (sender, mut receiver) = mpsc::channel(READ_AHEAD_FRAMES);
    tokio::spawn(async move {
        let forward = async {
            while let Some(frame) = body.next().await
                && sender.send(frame).await.is_ok()
            {}
        };
        tokio::select! {
            () = forward => {}
            () = sender.closed() => {}
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}

impl RetryableRequest for ResumableDownload {
    type Reply = Bytes;

    async fn attempt(&mut self, retry: &RetryPolicy) -> RpcResult<Bytes> {
        retry.with_attempt_timeout(self.receive_frame()).await
    }
}

impl Read for ResumableDownload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.is_empty() && self.position < self.source.size.unwrap_or(0) {
            let access = self.source.access.clone();
            // `Unreadable` keeps a decoder from reporting a network failure as corrupt data.
            self.frame = block_on(&access, create_retry_policy(&access).complete(self))
                .map_err(InputProblem::Unreadable)?;
        }
        let bytes = self.frame.split_to(buffer.len().min(self.frame.len()));
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}
