//! Each kind of Application Default Credentials, against a server that checks the token.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::prelude::*;
use serde_json::{Value, json};
use tonic::Status;

use crate::support::emulator::Emulator;
use crate::support::http::{self, Reply};
use crate::support::proxy::{Call, Fault, Proxy};
use crate::support::{
    Backend, CLOSED_ADDRESS, CommandOutput, Sandbox, count_words, generate_distinct_words, tls,
};

const DEFAULT_ADC_PATH: &str = ".config/gcloud/application_default_credentials.json";

struct FakeCloud {
    proxy: Proxy,
    emulator: Emulator,
    /// Serves every token endpoint, including the metadata server's.
    token_server: String,
    token_count: Arc<AtomicUsize>,
}

impl FakeCloud {
    /// Tokens are `secret-KIND-SERIAL`, and expire after `seconds`.
    fn new(seconds: u64, mut accepts: impl FnMut(&Call) -> bool + Send + 'static) -> Self {
        let (emulator, token_count) = (Emulator::start(), Arc::new(AtomicUsize::new(0)));
        let proxy = Proxy::start(&emulator, move |call| match accepts(call) {
            true => Fault::None,
            false => Fault::Reject(Status::unauthenticated(format!(
                "bad token {}",
                call.header("authorization")
            ))),
        });
        let serial = token_count.clone();
        let token_server = http::serve(move |request| {
            let body = String::from_utf8_lossy(&request.body);
            let kind = match request.target.split('?').next().unwrap() {
                "/computeMetadata/v1/project/project-id" => {
                    return Reply::new(200, "local-project");
                }
                "/computeMetadata/v1/instance/service-accounts/default/token"
                    if request.header("metadata-flavor") == "Google" =>
                {
                    "machine"
                }
                "/token" if body.contains("assertion=") => "key",
                "/token" if body.contains("my-refresh-token") => "user",
                "/token" if body.contains("subject_token=my-subject") => "federated",
                path if path.ends_with(":generateAccessToken")
                    && request.header("authorization").contains("secret-user") =>
                {
                    "impersonated"
                }
                _ => return Reply::new(400, format!("invalid_grant for {body}")),
            };
            let token = format!("secret-{kind}-{}", serial.fetch_add(1, SeqCst));
            let mut reply = Reply::new(
                200,
                json!({
                    "access_token": token, "token_type": "Bearer", "expires_in": seconds,
                    "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
                    "accessToken": token, "expireTime": "2100-01-01T00:00:00Z",
                })
                .to_string(),
            );
            reply.headers.insert("metadata-flavor", "Google".parse().unwrap());
            reply
        });
        Self { proxy, emulator, token_server, token_count }
    }

    fn accept_only(kind: &'static str) -> Self {
        Self::new(3600, move |call| {
            call.header("authorization").starts_with(&format!("Bearer secret-{kind}-"))
        })
    }

    fn create_sandbox(&self) -> Sandbox {
        Sandbox::new().with_env("GCE_METADATA_HOST", &self.token_server)
    }

    fn build_user_credentials(&self) -> Value {
        json!({
            "type": "authorized_user", "client_id": "id", "client_secret": "my-client-secret",
            "refresh_token": "my-refresh-token", "quota_project_id": "local-project",
            "token_uri": format!("http://{}/token", self.token_server),
        })
    }

    fn build_service_account_key(&self) -> Value {
        use aws_lc_rs::encoding::AsDer;
        let key = aws_lc_rs::rsa::KeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048)
            .unwrap()
            .as_der()
            .unwrap();
        let pem = format!(
            "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
            BASE64_STANDARD.encode(key.as_ref())
        );
        json!({
            "type": "service_account", "client_email": "writer@example.invalid", "private_key": pem,
            "project_id": "local-project", "token_uri": format!("http://{}/token", self.token_server),
        })
    }

    fn run(&self, home: &Sandbox, text: &str, flags: &str) -> CommandOutput {
        let run = home.run_with_stdin(
            text,
            &format!(
                "--table t --instance local-instance --endpoint http://{} {flags}",
                self.proxy.address
            ),
        );
        assert!(
            ["secret-", "my-client", "my-refresh"]
                .iter()
                .all(|secret| !run.stderr.contains(secret)),
            "{}",
            run.stderr
        );
        run
    }

    fn assert_write_succeeds(&self, home: &Sandbox, flags: &str) {
        self.run(home, "a b a", flags)
            .assert_exit(0, &["the real Bigtable service", "project local-project"]);
        assert_eq!(self.emulator.read_counts("t"), count_words("a b a"));
    }
}

#[test]
fn a_service_account_key_works_over_tls() {
    let cloud = FakeCloud::accept_only("key");
    let (address, certificate) = tls::start_tls_proxy(&cloud.proxy.address, "h2");
    let home = cloud.create_sandbox().with_env("GOOGLE_APPLICATION_CREDENTIALS", "key.json");
    home.write("key.json", cloud.build_service_account_key().to_string())
        .write("ca.pem", certificate);
    let flags =
        format!("--table t --instance local-instance --app-profile batch --endpoint {address}");
    home.run_with_stdin("a", &flags).assert_exit(4, &["certificate"]);
    home.with_env("SSL_CERT_FILE", "ca.pem").run_with_stdin("a", &flags).expect_stdout();
    assert_eq!(cloud.emulator.read_counts("t"), count_words("a"));
    let write = cloud.proxy.calls().into_iter().find(Call::is_write).unwrap();
    assert!(write.header("x-goog-request-params").ends_with("%2Ftables%2Ft&app_profile_id=batch"));
    assert_eq!(write.header("x-goog-user-project"), "");
}

#[test]
fn a_gcloud_login_works_and_names_its_quota_project() {
    let cloud = FakeCloud::accept_only("user");
    cloud.assert_write_succeeds(
        cloud.create_sandbox().write(DEFAULT_ADC_PATH, cloud.build_user_credentials().to_string()),
        "",
    );
    assert!(
        cloud
            .proxy
            .calls()
            .iter()
            .all(|call| call.header("x-goog-user-project") == "local-project")
    );
}

#[test]
fn cloud_shell_works_although_its_metadata_server_has_no_project() {
    let cloud = FakeCloud::accept_only("machine");
    let token_server = format!("http://{}", cloud.token_server);
    let metadata = http::serve(move |request| match request.target.ends_with("project-id") {
        true => Reply::new(200, "no-project-id"),
        false => request.send(&token_server),
    });
    let home =
        Sandbox::new().with_env("GCE_METADATA_HOST", metadata).with_env("CLOUDSDK_CONFIG", "shell");
    cloud.run(&home, "a", "").assert_exit(2, &["--project"]);
    let settings = "[core]\nproject = local-project\n";
    cloud.assert_write_succeeds(home.write("shell/configurations/config_default", settings), "");
}

#[test]
fn federated_credentials_work() {
    let cloud = FakeCloud::accept_only("federated");
    let file = json!({
        "type": "external_account", "audience": "pool", "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("http://{}/token", cloud.token_server), "credential_source": {"file": "subject"},
    });
    cloud.assert_write_succeeds(
        cloud
            .create_sandbox()
            .write(DEFAULT_ADC_PATH, file.to_string())
            .write("subject", "my-subject"),
        "--project local-project",
    );
}

#[test]
fn impersonated_credentials_work() {
    let cloud = FakeCloud::accept_only("impersonated");
    let url = format!(
        "http://{}/v1/projects/-/serviceAccounts/writer@example.invalid:generateAccessToken",
        cloud.token_server
    );
    let file = json!({"type": "impersonated_service_account", "service_account_impersonation_url": url, "source_credentials": cloud.build_user_credentials()});
    cloud.assert_write_succeeds(
        cloud.create_sandbox().write(DEFAULT_ADC_PATH, file.to_string()),
        "--project local-project",
    );
}

#[test]
fn the_metadata_server_gives_the_token_and_the_project() {
    let cloud = FakeCloud::accept_only("machine");
    cloud.assert_write_succeeds(&cloud.create_sandbox(), "");
}

#[test]
fn a_token_that_expires_in_mid_run_is_replaced() {
    let (mut calls, mut expired) = (0, String::new());
    let cloud = FakeCloud::new(3600, move |call| {
        calls += 1;
        if calls == 9 {
            expired = call.header("authorization").into();
        }
        call.header("authorization") != expired
    });
    cloud.run(&cloud.create_sandbox(), &generate_distinct_words(5000), "").expect_stdout();
    assert_eq!(cloud.emulator.read_counts("t").len(), 5000);
    assert!(cloud.token_count.load(SeqCst) > 1);
}

#[test]
fn a_short_lived_token_is_refreshed_before_it_is_rejected() {
    let cloud = FakeCloud::new(1, |_| true);
    cloud
        .run(
            cloud
                .create_sandbox()
                .write(DEFAULT_ADC_PATH, cloud.build_service_account_key().to_string()),
            &generate_distinct_words(200),
            "--max-rows-per-second 100",
        )
        .expect_stdout();
    let calls = cloud.proxy.calls();
    assert_ne!(calls[0].header("authorization"), calls.last().unwrap().header("authorization"));
}

#[test]
fn a_token_service_that_hangs_once_is_asked_again() {
    let (cloud, request_count) = (FakeCloud::accept_only("user"), AtomicUsize::new(0));
    let token_server = format!("http://{}", cloud.token_server);
    let stalling_server = http::serve(move |request| {
        if request_count.fetch_add(1, SeqCst) == 0 {
            std::thread::sleep(std::time::Duration::from_secs(600));
        }
        request.send(&token_server)
    });
    let mut credentials = cloud.build_user_credentials();
    credentials["token_uri"] = format!("http://{stalling_server}/token").into();
    cloud.assert_write_succeeds(
        cloud.create_sandbox().write(DEFAULT_ADC_PATH, credentials.to_string()),
        "",
    );
}

#[test]
fn broken_credentials_never_fall_back_to_another_identity() {
    let cloud = FakeCloud::accept_only("machine");
    let replace_field = |mut file: Value, field: &str, value: &str| {
        file[field] = value.into();
        file.to_string()
    };
    let files = [
        "{\"type\": ".into(),
        replace_field(cloud.build_user_credentials(), "type", "new_kind"),
        replace_field(cloud.build_user_credentials(), "refresh_token", "my-refresh-revoked"),
        replace_field(cloud.build_service_account_key(), "private_key", "not a key"),
    ];
    for file in files {
        cloud
            .run(cloud.create_sandbox().write(DEFAULT_ADC_PATH, file), "a", "--project p")
            .assert_exit(4, &[DEFAULT_ADC_PATH, "application-default login"]);
    }
    cloud
        .run(
            &cloud.create_sandbox().with_env("GOOGLE_APPLICATION_CREDENTIALS", "gone.json"),
            "a",
            "",
        )
        .assert_exit(4, &["gone.json"]);
    assert_eq!((cloud.token_count.load(SeqCst), cloud.proxy.calls().len()), (0, 0));
}

#[test]
fn a_rejected_or_missing_token_is_reported_without_showing_it() {
    let cloud = FakeCloud::accept_only("nobody");
    cloud.run(&cloud.create_sandbox(), "a", "").assert_exit(4, &["bad token Bearer [hidden]"]);
    cloud
        .run(&Sandbox::new(), "a", "--project p --timeout 2")
        .assert_exit(4, &["no credentials file", "application-default login"]);
}

#[test]
fn the_emulator_gets_no_credentials() {
    let cloud = FakeCloud::new(3600, |call| call.header("authorization").is_empty());
    let home = cloud.create_sandbox().with_env("BIGTABLE_EMULATOR_HOST", &cloud.proxy.address);
    home.write(DEFAULT_ADC_PATH, "broken").run_with_stdin("a", "--table t").expect_stdout();
    assert_eq!(cloud.token_count.load(SeqCst), 0);
}

#[test]
fn a_mistyped_instance_is_found_before_counting() {
    let cloud = FakeCloud::accept_only("machine");
    let proxy =
        Proxy::start(&cloud.emulator, |_| Fault::Reject(Status::not_found("no such thing")));
    let run = cloud.create_sandbox().run_with_stdin(
        b"\xff",
        &format!("--table t --instance tpyo --endpoint http://{}", proxy.address),
    );
    run.assert_exit(4, &["has no instance tpyo", "listinstances"]);
    let flags =
        format!("--table t --project p --instance i --endpoint user:my-password@{CLOSED_ADDRESS}");
    assert!(
        !cloud
            .create_sandbox()
            .run_with_stdin("a", &flags)
            .assert_exit(2, &["--endpoint"])
            .stderr
            .contains("my-password")
    );
}
