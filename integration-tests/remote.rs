//! Inputs on real local servers, as `scripts/object-stores` and `scripts/hadoop` start them.

use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use wordcount_bigtable::{CountOptions, Counter};

use crate::support::http::{self, Reply, Request};
use crate::support::relay::start_connect_proxy;
use crate::support::{
    CLOSED_ADDRESS, CommandOutput, Sandbox, count_words, format_tsv, generate_distinct_words,
    require_env_variable, tls,
};

#[derive(Clone, Copy)]
enum ObjectService {
    Google,
    Amazon,
}

impl ObjectService {
    fn endpoint_variable(self) -> &'static str {
        ["STORAGE_EMULATOR_HOST", "AWS_ENDPOINT_URL"][self as usize]
    }

    fn create_bucket(self, bucket: &str) -> String {
        let request = match self {
            Self::Google => {
                Request::new("POST", "/storage/v1/b", format!("{{\"name\":\"{bucket}\"}}"))
                    .with("content-type", "application/json")
            }
            Self::Amazon => Request::new("PUT", &format!("/{bucket}"), ""),
        };
        request.send(&require_env_variable(self.endpoint_variable())).ok();
        format!("{}://{bucket}", ["gs", "s3"][self as usize])
    }

    fn upload(self, bucket: &str, name: &str, content: &[u8], query: &str) {
        let name: String = url::form_urlencoded::byte_serialize(name.as_bytes())
            .collect::<String>()
            .replace('+', "%20")
            .replace("%2F", "/");
        let request = match self {
            Self::Google => Request::new(
                "POST",
                &format!("/upload/storage/v1/b/{bucket}/o?uploadType=media&name={name}{query}"),
                content,
            ),
            // moto checks only that a request is signed.
            Self::Amazon => Request::new("PUT", &format!("/{bucket}/{name}"), content)
                .with("authorization", "AWS testing:x"),
        };
        request
            .with("content-type", "text/plain")
            .send(&require_env_variable(self.endpoint_variable()))
            .ok();
    }
}

fn create_sandbox() -> Sandbox {
    Sandbox::new().with_inherited_variables(&[
        "STORAGE_EMULATOR_HOST",
        "AWS_ENDPOINT_URL",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "HADOOP_CONF_DIR",
    ])
}

fn compress_gzip(text: &str) -> Vec<u8> {
    let mut compressed = Vec::new();
    flate2::read::GzEncoder::new(text.as_bytes(), Default::default())
        .read_to_end(&mut compressed)
        .unwrap();
    compressed
}

/// Large enough to be read in several ranges.
fn generate_large_text() -> String {
    generate_distinct_words(50_001).repeat(160)
}

fn create_corpus() -> [(&'static str, Vec<u8>); 6] {
    [
        ("in/a.txt", "a".into()),
        ("in/deep/b é+%20.gz", compress_gzip("b")),
        ("in/_log", "hidden".into()),
        ("in/empty", Vec::new()),
        ("input-too", "beside".into()),
        ("large", generate_large_text().into()),
    ]
}

fn assert_corpus_counts(root: &str) {
    let sandbox = create_sandbox();
    assert_eq!(sandbox.run(&format!("{root}/in/a.txt")).expect_stdout(), "a\t1\n");
    for directory in ["in", "in/", "i[n]", "in/{*.txt,deep/b*}"] {
        assert_eq!(
            sandbox.run(&format!("{root}/{directory}")).expect_stdout(),
            "a\t1\nb\t1\n",
            "{directory}"
        );
    }
    assert_eq!(sandbox.run(&format!("{root}/in --exclude '*.gz'")).expect_stdout(), "a\t1\n");
    assert!(
        sandbox.run(&format!("{root}/large")).expect_stdout()
            == format_tsv(&count_words(&generate_large_text()))
    );
    for missing in ["nothing", "in/z*"] {
        sandbox.run(&format!("{root}/{missing}")).assert_exit(3, &[missing, "no such file"]);
    }
}

#[test]
#[ignore = "needs scripts/object-stores"]
fn objects_prefixes_and_globs_are_read() {
    for service in [ObjectService::Google, ObjectService::Amazon] {
        let root = service.create_bucket("corpus");
        create_corpus()
            .iter()
            .for_each(|(name, content)| service.upload("corpus", name, content, ""));
        service.upload("corpus", "in/deep/", b"", "");
        assert_corpus_counts(&root);
        service.upload("corpus", "delta/_delta_log/0.json", b"{}", "");
        service.upload("corpus", "delta/day=1/part", b"old", "");
        for path in ["delta", "delta/day=1", "delta/*/part"] {
            create_sandbox().run(&format!("{root}/{path}")).assert_exit(3, &["Delta Lake table"]);
        }
        create_sandbox().run(&format!("{root}-absent/in")).assert_exit(3, &["corpus-absent"]);
    }
    ObjectService::Google.upload(
        "corpus",
        "encoded",
        &compress_gzip("x x"),
        "&contentEncoding=gzip",
    );
    assert_eq!(create_sandbox().run("gs://corpus/encoded").expect_stdout(), "x\t2\n");
}

#[test]
#[ignore = "needs scripts/object-stores"]
fn an_object_has_one_version_whether_it_is_listed_or_named() {
    for (service, alias) in [(ObjectService::Google, "gs"), (ObjectService::Amazon, "s3a")] {
        let root = service.create_bucket("versions");
        service.upload("versions", "in/a", b"old", "");
        let counter = Counter::new(CountOptions::default()).unwrap();
        let listed = counter.list([format!("{root}/in")]).unwrap();
        let named = counter.list([format!("{alias}://versions/in/a")]).unwrap();
        assert_eq!(listed.get_file_versions().unwrap(), named.get_file_versions().unwrap());
        service.upload("versions", "in/a", b"new", "");
        let message = counter.count(&listed).err().unwrap().to_string();
        assert!(message.contains("changed while it was being read"), "{message}");
    }
}

#[test]
#[ignore = "needs scripts/object-stores"]
fn no_object_is_hidden_by_another_name() {
    let service = ObjectService::Amazon;
    let root = service.create_bucket("names");
    for (name, text) in [("marked", ""), ("marked/a", "a"), ("both", "b"), ("both/c", "c")] {
        service.upload("names", name, text.as_bytes(), "");
    }
    assert_eq!(create_sandbox().run(&format!("{root}/marked/")).expect_stdout(), "a\t1\n");
    assert_eq!(create_sandbox().run(&format!("{root}/*/?")).expect_stdout(), "a\t1\nc\t1\n");
    for suffix in ["", "/*"] {
        assert_eq!(
            create_sandbox().run(&format!("{root}{suffix}")).expect_stdout(),
            "a\t1\nb\t1\nc\t1\n"
        );
    }
    create_sandbox()
        .run(&format!("{root}/both"))
        .assert_exit(3, &["both an object and a directory"]);
    service.upload("names", "/logs/d", b"d", "");
    create_sandbox().run(&root).assert_exit(3, &["starts with a slash"]);
}

#[test]
#[ignore = "needs scripts/object-stores"]
fn a_directory_is_listed_page_by_page_if_head_on_its_name_is_denied() {
    let (service, listing_count) = (ObjectService::Amazon, AtomicUsize::new(0));
    let root = service.create_bucket("pages");
    (0..5).for_each(|index| service.upload("pages", &format!("in/{index}"), b"a", ""));
    let proxy = http::serve(move |mut request: Request| {
        if request.target.ends_with("/in") {
            return Reply::new(403, "");
        }
        if request.target.contains("delimiter=") {
            if listing_count.fetch_add(1, SeqCst) % 2 == 1 {
                return Reply::new(503, "");
            }
            request.target += "&max-keys=2";
        }
        request.send(&require_env_variable(service.endpoint_variable()))
    });
    let sandbox = create_sandbox().with_env(service.endpoint_variable(), format!("http://{proxy}"));
    assert_eq!(sandbox.run(&format!("{root}/in")).expect_stdout(), "a\t5\n");
}

#[test]
fn an_aws_profile_does_not_fall_back_to_the_instance_role() {
    let sandbox = Sandbox::new().with_env("AWS_ENDPOINT_URL", format!("http://{CLOSED_ADDRESS}"));
    sandbox
        .with_env("AWS_PROFILE", "work")
        .run("s3://bucket/a")
        .assert_exit(3, &["export-credentials"]);
}

#[test]
#[ignore = "needs scripts/object-stores"]
fn an_interrupted_download_resumes_on_the_same_version_or_fails() {
    let text = generate_distinct_words(100_000);
    for (service, overwrite) in [ObjectService::Google, ObjectService::Amazon]
        .into_iter()
        .flat_map(|service| [(service, false), (service, true)])
    {
        let bucket = format!("broken-{overwrite}");
        let root = service.create_bucket(&bucket);
        service.upload(&bucket, "text", text.as_bytes(), "");
        let (truncation_count, other) = (AtomicUsize::new(0), text.replace('w', "v"));
        let proxy = http::serve(move |request: Request| -> Reply {
            let is_download = request.method == "GET" && request.target.contains("/text");
            let reply = request.send(&require_env_variable(service.endpoint_variable()));
            if !is_download || reply.status >= 300 || truncation_count.fetch_add(1, SeqCst) >= 3 {
                return reply;
            }
            if overwrite {
                service.upload(&bucket, "text", other.as_bytes(), "");
            }
            reply.truncate_body(100_003)
        });
        let run = create_sandbox()
            .with_env(service.endpoint_variable(), format!("http://{proxy}"))
            .run(&format!("{root}/text"));
        if overwrite {
            run.assert_exit(3, &["changed while it was being read"]);
        } else {
            assert!(run.expect_stdout() == format_tsv(&count_words(&text)));
        }
    }
}

#[test]
#[ignore = "needs scripts/hadoop"]
fn hdfs_files_directories_and_globs_are_read() {
    // In the C locale, Hadoop's own upload skips a file with an accent in its name.
    let sandbox = create_sandbox().with_env("LC_ALL", "C.UTF-8");
    for (name, content) in create_corpus() {
        sandbox.write(&format!("corpus/{name}"), content);
    }
    CommandOutput::from_child(
        sandbox.command("hadoop", "fs -D dfs.blocksize=8m -put corpus /corpus").spawn().unwrap(),
    )
    .expect_stdout();
    assert_corpus_counts(&format!("{}/corpus", require_env_variable("HDFS_URL")));
    assert_eq!(sandbox.run("hdfs:///corpus/in/a.txt").expect_stdout(), "a\t1\n");
    sandbox.run(&format!("hdfs://{CLOSED_ADDRESS}/a")).assert_exit(3, &["refused"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/hadoop"]
async fn an_hdfs_file_that_is_open_for_writing_is_an_error() {
    const BLOCK_SIZE: usize = 1 << 20;
    let url = require_env_variable("HDFS_URL");
    let client = hdfs_native::ClientBuilder::new().with_url(&url).build_async().await.unwrap();
    let options = hdfs_native::WriteOptions::default().block_size(BLOCK_SIZE as u64);
    let mut writer = client.create("/open", options).await.unwrap();
    let count_file = || create_sandbox().run(&format!("{url}/open"));
    // The name node knows only the length of the first block, which ends within a word.
    writer.write_bytes("word ".repeat(BLOCK_SIZE / 4).into()).await.unwrap();
    count_file().assert_exit(3, &["open for writing"]);
    writer.hsync().await.unwrap();
    count_file().assert_exit(3, &["open for writing"]);
    writer.close().await.unwrap();
    assert_eq!(count_file().expect_stdout(), format!("word\t{}\n", BLOCK_SIZE / 4));
}

#[test]
#[ignore = "needs scripts/hadoop"]
fn files_that_hadoop_compressed_are_read() {
    let (sandbox, text) = (create_sandbox(), generate_distinct_words(60_000));
    for codec in ["Default", "Snappy", "Lz4"] {
        let settings = "-D mapreduce.framework.name=local -D mapreduce.job.reduces=0 -D mapreduce.output.fileoutputformat.compress=true";
        let job = format!(
            "mapred streaming -fs file:/// {settings} -D mapreduce.output.fileoutputformat.compress.codec=org.apache.hadoop.io.compress.{codec}Codec \
             -input text -output {codec} -mapper cat"
        );
        sandbox.write("text", &text).run_shell(&job).expect_stdout();
        assert!(sandbox.run(codec).expect_stdout() == format_tsv(&count_words(&text)), "{codec}");
    }
}

#[test]
#[ignore = "needs scripts/object-stores"]
fn one_column_of_parquet_is_fetched_by_ranges() {
    static SENT_BYTES: AtomicUsize = AtomicUsize::new(0);
    let text = generate_distinct_words(600_000);
    let shard = crate::parquet::create_shard(&text, parquet::basic::Compression::UNCOMPRESSED);
    for service in [ObjectService::Google, ObjectService::Amazon] {
        let root = service.create_bucket("columns");
        service.upload("columns", "shard", &shard, "");
        let proxy = http::serve(move |request: Request| {
            let reply = request.send(&require_env_variable(service.endpoint_variable()));
            SENT_BYTES.fetch_add(reply.body.len(), SeqCst);
            reply
        });
        let sandbox =
            create_sandbox().with_env(service.endpoint_variable(), format!("http://{proxy}"));
        assert!(
            sandbox.run(&format!("{root}/shard --column text")).expect_stdout()
                == format_tsv(&count_words(&text))
        );
        assert!(SENT_BYTES.swap(0, SeqCst) < shard.len() * 6 / 10);
    }
}

struct PublicBucket {
    address: String,
    sandbox: Sandbox,
    requests: Arc<Mutex<Vec<Request>>>,
}

/// Serves `object_count` objects that each hold `a`, after `latency`. Rejects signed requests.
fn serve_public_bucket(object_count: usize, latency: Duration) -> PublicBucket {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let recorded_requests = requests.clone();
    let server = http::serve(move |request: Request| {
        recorded_requests.lock().unwrap().push(request.clone());
        std::thread::sleep(latency);
        if !request.header("authorization").is_empty() || request.target.contains("private") {
            return Reply::new(403, "");
        }
        if request.method == "HEAD" {
            return Reply::new(404, "");
        }
        if !request.target.contains("list-type") {
            let object = Reply::new(200, "a").with("etag", "\"1\"");
            return object.with("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT");
        }
        let page = request.target.split("continuation-token=").nth(1).unwrap_or("0");
        let first: usize = page.split('&').next().unwrap().parse().unwrap();
        let end = object_count.min(first + 1000);
        let mut listing = String::from("<ListBucketResult>");
        for index in first..end {
            listing += &format!(
                "<Contents><Key>in/{index}</Key><Size>1</Size>\
                 <LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            );
        }
        if end < object_count {
            listing += &format!("<NextContinuationToken>{end}</NextContinuationToken>");
        }
        Reply::new(200, listing + "</ListBucketResult>")
    });
    let sandbox = Sandbox::new().with_env("AWS_ENDPOINT_URL", format!("http://{server}"));
    PublicBucket {
        sandbox: sandbox.with_env("STORAGE_EMULATOR_HOST", &server),
        address: server,
        requests,
    }
}

#[test]
fn a_public_bucket_needs_no_credentials_and_one_request_per_object() {
    let PublicBucket { sandbox, requests, .. } = serve_public_bucket(300, Duration::ZERO);
    for url in ["s3://open/in", "s3n://open/in", "gs://open/in"] {
        assert_eq!(sandbox.run(url).expect_stdout(), "a\t300\n");
        assert_eq!(std::mem::take(&mut *requests.lock().unwrap()).len(), 303, "{url}");
    }
    sandbox
        .run("s3://private/in")
        .assert_exit(3, &["no credentials were sent", "export-credentials"]);
    let sandbox =
        sandbox.with_env("AWS_ACCESS_KEY_ID", "old").with_env("AWS_SECRET_ACCESS_KEY", "key");
    sandbox.run("s3://open/in").assert_exit(3, &["403"]);
    assert_eq!(sandbox.run("s3://open/in --anonymous").expect_stdout(), "a\t300\n");
}

#[test]
fn cloud_storage_requests_are_anonymous_without_credentials() {
    let bucket = serve_public_bucket(3, Duration::ZERO);
    let (server, certificate) = tls::start_tls_proxy(&bucket.address, "http/1.1");
    let sandbox = Sandbox::new()
        .with_env("HTTPS_PROXY", start_connect_proxy(server, "storage.googleapis.com"));
    let sandbox = sandbox.with_env("SSL_CERT_FILE", "ca.pem");
    assert_eq!(sandbox.write("ca.pem", certificate).run("gs://open/in").expect_stdout(), "a\t3\n");
    sandbox.run("gs://private/in").assert_exit(3, &["no credentials were sent", "gcloud auth"]);
    let broken = sandbox.with_env("GOOGLE_APPLICATION_CREDENTIALS", "ca.pem");
    broken.run("gs://open/in").assert_exit(3, &["not JSON"]);
}

#[test]
fn a_region_of_another_aws_partition_is_not_replaced_by_a_lookup() {
    for (region, host) in [
        ("us-gov-west-1", "s3.us-gov-west-1.amazonaws.com"),
        ("cn-north-1", "s3.cn-north-1.amazonaws.com.cn"),
    ] {
        let (sender, receiver) = std::sync::mpsc::channel();
        let proxy = http::serve(move |request: Request| {
            let _ = sender.send(request.target);
            Reply::new(403, "")
        });
        let sandbox = Sandbox::new().with_env("HTTPS_PROXY", format!("http://{proxy}"));
        let sandbox = sandbox.with_env("AWS_REGION", region);
        sandbox.run("s3://bucket/a --anonymous --timeout 0.5").assert_exit(3, &[host]);
        let mut targets: Vec<_> = receiver.try_iter().collect();
        targets.dedup();
        assert_eq!(targets, [format!("{host}:443")]);
    }
}

#[test]
fn the_timeout_applies_to_remote_inputs() {
    let PublicBucket { sandbox, .. } = serve_public_bucket(1, Duration::from_secs(600));
    sandbox.run("s3://open/in --timeout 0.3").assert_exit(3, &["no answer within 300"]);
}

#[test]
fn a_file_url_is_a_local_path() {
    let sandbox = Sandbox::new();
    let directory = sandbox.write("in/a %20", "a").path("in");
    assert_eq!(
        sandbox.run(&format!("'file://{}/a %*'", directory.display())).expect_stdout(),
        "a\t1\n"
    );
}

#[test]
#[ignore = "a measurement for docs/performance.md"]
fn measure_small_objects() {
    let PublicBucket { sandbox, .. } = serve_public_bucket(5000, Duration::from_millis(40));
    let started = std::time::Instant::now();
    assert_eq!(sandbox.run("s3://open/in").expect_stdout(), "a\t5000\n");
    println!("{:.2?}", started.elapsed());
}

#[test]
#[ignore = "a measurement for docs/performance.md; OBJECT names a file, and LOADER a build"]
fn measure_a_large_object() {
    let (path, program) = (require_env_variable("OBJECT"), require_env_variable("LOADER"));
    let object = std::fs::read(&path).unwrap();
    // Copying it for each reply would count as the client's time.
    let copies = Mutex::new(vec![object.clone(); 5]);
    let server = http::serve(move |request: Request| {
        std::thread::sleep(Duration::from_millis(40));
        if request.target.contains("list-type") {
            return Reply::new(200, "<ListBucketResult></ListBucketResult>");
        }
        let size = object.len();
        let range =
            request.header("range").strip_prefix("bytes=").and_then(|it| it.split_once('-'));
        let reply = match range.map(|(first, last)| [first, last].map(|it| it.parse().unwrap())) {
            _ if request.method == "HEAD" => {
                Reply::new(200, "").with("content-length", &size.to_string())
            }
            Some([first, last]) => Reply::new(206, &object[first..=last])
                .with("content-range", &format!("bytes {first}-{last}/{size}")),
            None => Reply::new(200, copies.lock().unwrap().pop().unwrap()),
        };
        reply.with("etag", "\"1\"").with("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")
    });
    let sandbox = Sandbox::new().with_env("AWS_ENDPOINT_URL", format!("http://{server}"));
    for input in [&*path, "s3://open/large.gz"].repeat(5) {
        let started = std::time::Instant::now();
        CommandOutput::from_child(
            sandbox.command(&program, &format!("{input} --top 1 --anonymous")).spawn().unwrap(),
        )
        .expect_stdout();
        println!("{input}: {:.2?}", started.elapsed());
    }
}
