//! What a real instance has and the emulator lacks: IAM, app profiles, flow control and proxies.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use googleapis_tonic_google_bigtable_admin_v2::google::bigtable::admin::v2::app_profile::{
    Isolation, RoutingPolicy, SingleClusterRouting,
};
use googleapis_tonic_google_bigtable_admin_v2::google::bigtable::admin::v2::{
    AppProfile, ListAppProfilesResponse,
};
use googleapis_tonic_google_bigtable_admin_v2::google::iam::v1::TestIamPermissionsResponse;
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};

use crate::support::emulator::Emulator;
use crate::support::http::{self, Reply};
use crate::support::proxy::{Call, Fault, Proxy};
use crate::support::relay::start_connect_proxy;
use crate::support::{
    Backend, CommandOutput, PROGRAM, Sandbox, count_words, format_tsv, generate_distinct_words, tls,
};

/// Input that cannot be counted, so that any other error must have come before the counting.
const INVALID_UTF8: &[u8] = b"\xff";

fn create_authenticated_sandbox() -> Sandbox {
    let token = r#"{"access_token": "the-token", "token_type": "Bearer", "expires_in": 3600}"#;
    let metadata = http::serve(move |_| Reply::new(200, token).with("metadata-flavor", "Google"));
    Sandbox::new().with_env("GCE_METADATA_HOST", metadata)
}

fn format_flags(endpoint: &str) -> String {
    format!("--table t --project local-project --instance local-instance --endpoint {endpoint}")
}

fn write_text(proxy: &Proxy, text: &[u8], extra_flags: &str) -> CommandOutput {
    create_authenticated_sandbox().run_with_stdin(
        text,
        &format!("{} {extra_flags}", format_flags(&format!("http://{}", proxy.address))),
    )
}

/// The profile `default` routes to any cluster, `single` to one, and `boost` uses Data Boost.
fn list_profiles(names: &[&str]) -> Fault {
    let profile = |name: &&str| {
        let single =
            SingleClusterRouting { allow_transactional_writes: true, ..Default::default() };
        let routing = match *name {
            "single" | "boost" => RoutingPolicy::SingleClusterRouting(single),
            _ => RoutingPolicy::MultiClusterRoutingUseAny(Default::default()),
        };
        let isolation =
            (*name == "boost").then(|| Isolation::DataBoostIsolationReadOnly(Default::default()));
        let name = format!("projects/local-project/instances/local-instance/appProfiles/{name}");
        AppProfile { name, routing_policy: Some(routing), isolation, ..Default::default() }
    };
    let app_profiles = names.iter().map(profile).collect();
    Fault::Respond(ListAppProfilesResponse { app_profiles, ..Default::default() }.encode_to_vec())
}

#[test]
fn the_create_permission_is_checked_before_counting() {
    let emulator = Emulator::start();
    let grant = |permissions: Vec<String>| {
        let reply = TestIamPermissionsResponse { permissions }.encode_to_vec();
        Proxy::start(&emulator, move |call| match &*call.method {
            "TestIamPermissions" => Fault::Respond(reply.clone()),
            _ => Fault::None,
        })
    };
    write_text(&grant(Vec::new()), INVALID_UTF8, "")
        .assert_exit(4, &["bigtable.tables.create", "createtable t"]);
    write_text(&grant(Vec::new()), b"a", "--dry-run").expect_stdout();
    assert_eq!(emulator.cbt("ls"), "");
    write_text(&grant(vec!["bigtable.tables.create".into()]), b"a", "").expect_stdout();
    write_text(&grant(Vec::new()), b"a a", "").expect_stdout();
}

#[test]
fn a_profile_that_cannot_write_is_rejected_before_counting() {
    let emulator = Emulator::start();
    let start_instance = |listing: Fault| {
        Proxy::start(&emulator, move |call| match &*call.method {
            "ListAppProfiles" => listing.clone(),
            "CheckAndMutateRow" if !call.header("x-goog-request-params").ends_with("=single") => {
                Fault::Reject(Status::failed_precondition("transactions are off for this profile"))
            }
            _ => Fault::None,
        })
    };
    let (mixed_instance, create) =
        (start_instance(list_profiles(&["default", "single"])), "app-profiles create");
    write_text(&mixed_instance, INVALID_UTF8, "")
        .assert_exit(4, &["profile default", "single would do"]);
    write_text(&mixed_instance, INVALID_UTF8, "--app-profile tpyo")
        .assert_exit(4, &["no app profile tpyo"]);
    write_text(&start_instance(list_profiles(&["default"])), INVALID_UTF8, "")
        .assert_exit(4, &[create, "=local-instance"]);
    assert_eq!(emulator.cbt("ls"), "");

    write_text(&mixed_instance, b"a", "--app-profile single").expect_stdout();
    write_text(&mixed_instance, INVALID_UTF8, "")
        .assert_exit(4, &["transactions are off", "single would do"]);
    let unlisted = start_instance(Fault::Reject(Status::permission_denied("no")));
    write_text(&unlisted, INVALID_UTF8, "").assert_exit(4, &["transactions are off", create]);
}

#[test]
fn a_data_boost_profile_is_rejected_for_reads_and_writes() {
    let emulator = Emulator::start();
    emulator.sandbox().run_with_stdin("a", "--table t").expect_stdout();
    let proxy = Proxy::start(&emulator, |call| match &*call.method {
        "ListAppProfiles" => list_profiles(&["boost", "single"]),
        _ => Fault::None,
    });
    let flags = format_flags(&format!("http://{}", proxy.address));
    let home = create_authenticated_sandbox();
    for command in ["get a", "top", "export", "info", "--add one"] {
        home.run_with_stdin("a", &format!("{command} {flags} --app-profile boost"))
            .assert_exit(4, &["Data Boost", "--app-profile"]);
    }
    assert_eq!(home.run(&format!("get a {flags} --app-profile single")).expect_stdout(), "a\t1\n");
}

#[test]
fn a_missing_scope_is_not_taken_for_a_missing_role() {
    let message = "Request had insufficient authentication scopes.";
    let emulator = Emulator::start();
    let proxy = Proxy::start(&emulator, move |_| Fault::Reject(Status::permission_denied(message)));
    let run = write_text(&proxy, INVALID_UTF8, "").assert_exit(4, &[message, "cloud-platform"]);
    assert!(!run.stderr.contains("roles/"), "{}", run.stderr);
}

#[test]
fn another_universe_is_refused_by_name() {
    // Were it not refused, the request would end at this proxy.
    let home = Sandbox::new()
        .with_env("HTTPS_PROXY", format!("http://{}", crate::support::CLOSED_ADDRESS));
    let home = home.with_env("GOOGLE_APPLICATION_CREDENTIALS", "key.json");
    home.write("key.json", r#"{"type": "unknown", "universe_domain": "other.invalid"}"#);
    home.run_with_stdin("a", "--table t --project p --instance i")
        .assert_exit(2, &["other.invalid"]);
}

#[test]
fn routing_cookies_are_echoed_only_in_retries_of_their_request() {
    const COOKIE: &str = "x-goog-cbt-cookie-routing";
    let emulator = Emulator::start();
    let proxy = Proxy::start(&emulator, |call| {
        if call.method == "GetTable" || !call.header(COOKIE).is_empty() {
            return Fault::None;
        }
        let mut trailers = MetadataMap::new();
        trailers.insert(COOKIE, call.method.parse().unwrap());
        Fault::Reject(Status::with_metadata(Code::Unavailable, "elsewhere", trailers))
    });
    emulator.create("t", &["cf"]);
    proxy.sandbox().run_with_stdin("a", "--table t").expect_stdout();
    assert_eq!(emulator.read_counts("t"), count_words("a"));
    let is_own = |call: &Call| ["", &call.method].contains(&call.header(COOKIE));
    assert!(proxy.calls().iter().all(is_own));
}

#[test]
fn a_failed_check_is_reported_in_place_of_the_count_that_ran_beside_it() {
    let emulator = Emulator::start();
    let proxy = Proxy::start(&emulator, |_| Fault::Reject(Status::permission_denied("no access")));
    let home = proxy.sandbox();
    home.write("invalid", INVALID_UTF8).write("large", generate_distinct_words(200_000));
    for input in ["invalid", "large"] {
        home.run(&format!("--table t {input}")).assert_exit(4, &["no access"]);
    }
    emulator.sandbox().write("invalid", INVALID_UTF8).run("--table t invalid").assert_exit(3, &[]);
    assert_eq!(emulator.cbt("ls"), "");
}

#[test]
fn a_load_into_a_new_table_takes_six_round_trips_after_counting() {
    let emulator = Emulator::start();
    let (sender, read_times) = std::sync::mpsc::channel();
    let read_delay = Duration::from_secs(2);
    let proxy = Proxy::start(&emulator, move |call| {
        if call.method != "ReadRows" {
            return Fault::None;
        }
        sender.send(Instant::now()).unwrap();
        Fault::Delay(read_delay)
    });
    proxy.sandbox().write("text", "a b").run("--table t text --lease 300").expect_stdout();
    let methods: Vec<_> = proxy.calls().into_iter().map(|call| call.method).collect();
    let swap = "CheckAndMutateRow";
    let expected =
        ["GetTable", "CreateTable", swap, "ReadRows", "ReadRows", swap, "MutateRows", swap];
    assert_eq!(methods, expected);
    let read_times: Vec<_> = read_times.try_iter().collect();
    assert!(read_times[1] - read_times[0] < read_delay, "the reads are concurrent");
}

#[test]
fn a_load_starts_with_two_requests_in_flight() {
    let (emulator, mut writes) = (Emulator::start(), Vec::new());
    let delay = Duration::from_millis(500);
    let proxy = Proxy::start(&emulator, move |call| {
        if !call.is_write() {
            return Fault::None;
        }
        writes.push(Instant::now());
        match writes.len() {
            1 | 2 => Fault::Delay(delay),
            _ if writes[0].elapsed() < delay => Fault::Reject(Status::internal("too soon")),
            _ => Fault::None,
        }
    });
    proxy.sandbox().run_with_stdin(generate_distinct_words(60_000), "--table t").expect_stdout();
}

#[test]
fn a_load_slows_down_when_the_server_asks() {
    let emulator = Emulator::start();
    let mut last_write = None::<Instant>;
    let (sender, gaps) = std::sync::mpsc::channel();
    let proxy = Proxy::start(&emulator, move |call| {
        if !call.is_write() {
            return Fault::None;
        }
        let gap = last_write.replace(Instant::now()).map(|last| last.elapsed());
        sender.send(gap.unwrap_or_default()).unwrap();
        Fault::RateLimitHint {
            delay: Duration::from_millis(20),
            factor: 0.7,
            period: Duration::from_millis(1),
        }
    });
    // Batches of 500 rows, which take half a second at the lowest rate that hints can set.
    proxy
        .sandbox()
        .run_with_stdin(generate_distinct_words(8000), "--table t --max-rows-per-second 5000")
        .expect_stdout();
    assert!(gaps.try_iter().max().unwrap() > Duration::from_millis(250));
}

#[test]
fn grpc_goes_through_the_https_proxy() {
    let emulator = Emulator::start();
    let proxy = Proxy::start(&emulator, |_| Fault::None);
    let (server, certificate) = tls::start_tls_proxy(&proxy.address, "h2");
    let home = create_authenticated_sandbox()
        .with_env("HTTPS_PROXY", start_connect_proxy(server.clone(), "bigtable.invalid"));
    let home = home.with_env("SSL_CERT_FILE", "ca.pem");
    home.write("ca.pem", certificate)
        .run_with_stdin("a", &format_flags("bigtable.invalid"))
        .expect_stdout();
    assert_eq!(emulator.read_counts("t"), count_words("a"));

    // This address leads to the server without being loopback, and is not in its certificate.
    let direct = format_flags(&server.replace("127.0.0.1", "0.0.0.0"));
    home.with_env("NO_PROXY", "0.0.0.0")
        .run_with_stdin("a", &direct)
        .assert_exit(4, &["certificate"]);
}

#[test]
#[ignore = "takes a minute"]
fn a_long_count_is_logged_and_kept_when_its_write_is_refused() {
    let emulator = Emulator::start();
    let home = emulator.sandbox();
    home.run_with_stdin("other words", "--table t").expect_stdout();
    let flags = "--table t --temp-dir . --lowercase --ngrams 2";
    let mut slow = home.command(PROGRAM, flags).stdin(Stdio::piped()).spawn().unwrap();
    slow.stdin.as_ref().unwrap().write_all(b"A b c\n").unwrap();
    std::thread::sleep(Duration::from_secs(63));
    drop(slow.stdin.take());
    let run = CommandOutput::from_child(slow)
        .assert_exit(5, &["The counts are kept", "would lower or drop"]);
    assert_eq!(run.stderr.matches("Counting: ").count(), 2, "{}", run.stderr);

    let command = run.stderr.lines().find_map(|line| line.strip_prefix("  wordcount-bigtable "));
    home.run(&format!("{} --lowercase", command.unwrap())).assert_exit(2, &["cannot be used with"]);
    home.run(&format!("{} --replace", command.unwrap())).expect_stdout();
    home.run_with_stdin("a B", &format!("{flags} --add more")).expect_stdout();
    assert_eq!(home.run("export --table t").expect_stdout(), "a b\t2\nb c\t1\n");
    let kept = home.list_directory("").into_iter().find(|name| name.starts_with("wordcount-kept-"));
    assert_eq!(home.path(&kept.unwrap()).metadata().unwrap().permissions().mode() & 0o077, 0);
}

/// The server takes 20,000 rows a second in one queue, and asks for less while over 0.2 s are in it.
#[test]
#[ignore = "a measurement for docs/performance.md; LOADER may name another build"]
fn measure_a_readers_latency_during_a_load() {
    let loader = std::env::var("LOADER").unwrap_or(PROGRAM.into());
    let (emulator, mut busy_until) = (Emulator::start(), Instant::now());
    emulator.sandbox().run_with_stdin("a", "--table served").expect_stdout();
    let proxy = Proxy::start(&emulator, move |call| {
        let now = Instant::now();
        let queue_time = busy_until.saturating_duration_since(now);
        if !call.is_write() && call.method != "ReadRows" {
            return Fault::None;
        }
        busy_until = now + queue_time + Duration::from_micros(50) * call.keys.len() as u32;
        let factor = if queue_time > Duration::from_millis(200) { 0.7 } else { 1.05 };
        Fault::RateLimitHint { delay: busy_until - now, factor, period: Duration::from_secs(1) }
    });
    let (home, is_loading) = (proxy.sandbox(), AtomicBool::new(true));
    home.write("text", generate_distinct_words(800_000));
    let start_time = Instant::now();
    let mut latencies = std::thread::scope(|scope| {
        scope.spawn(|| {
            CommandOutput::from_child(home.command(&loader, "--table t text").spawn().unwrap())
                .expect_stdout();
            is_loading.store(false, SeqCst);
        });
        let get = || {
            let request_time = Instant::now();
            assert_eq!(
                home.run("get --table served a").expect_stdout(),
                format_tsv(&count_words("a"))
            );
            request_time.elapsed()
        };
        let mut reads = Vec::new();
        while is_loading.load(SeqCst) {
            reads.push(scope.spawn(get));
            std::thread::sleep(Duration::from_millis(250));
        }
        println!("load: {:.1?}", start_time.elapsed());
        reads.into_iter().map(|read| read.join().unwrap()).collect::<Vec<_>>()
    });
    latencies.sort();
    let [median, high] = [50, 95].map(|percentile| latencies[latencies.len() * percentile / 100]);
    println!("get: median {median:.2?}, 95th percentile {high:.2?}");
}
