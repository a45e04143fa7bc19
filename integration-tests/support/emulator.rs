//! Google's Bigtable emulator and cbt.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::bigtable_client::BigtableClient;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::{
    MutateRowRequest, Mutation, ReadRowsRequest, mutation,
};
use tonic::transport::Channel;

use super::{Backend, Cells, CommandOutput, RUNTIME, Sandbox, require_env_variable};

pub const INSTANCE: &str = "projects/local-project/instances/local-instance";

pub struct Emulator {
    process: Child,
    pub address: String,
    pub channel: Channel,
}

impl Emulator {
    pub fn start() -> Self {
        let sandbox = Sandbox::new();
        let mut command =
            sandbox.command(&require_env_variable("CBTEMULATOR"), "-host 127.0.0.1 -port 0");
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        let line =
            BufReader::new(process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let address = line.rsplit(' ').next().unwrap().to_owned();
        // With the default window, h2 rejects the one-row frames of a long scan as a flood.
        let endpoint = Channel::from_shared(format!("http://{address}")).unwrap();
        let endpoint = endpoint.initial_stream_window_size(128 << 10);
        let channel = RUNTIME.block_on(async { endpoint.connect_lazy() });
        Self { process, address, channel }
    }

    /// With a project and credentials given, cbt does not call gcloud.
    pub fn cbt(&self, arguments: &str) -> String {
        let arguments =
            format!("-project local-project -instance local-instance -creds /dev/null {arguments}");
        let sandbox = self.sandbox();
        CommandOutput::from_child(sandbox.command("cbt", &arguments).spawn().unwrap())
            .expect_stdout()
    }

    fn build_client(&self) -> BigtableClient<Channel> {
        BigtableClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

impl Backend for Emulator {
    fn sandbox(&self) -> Sandbox {
        Sandbox::new().with_env("BIGTABLE_EMULATOR_HOST", &self.address)
    }

    fn address(&self) -> String {
        self.address.clone()
    }

    fn flags_through(&self, address: &str, table: &str) -> String {
        format!("--endpoint {address} --table {table}")
    }

    fn create(&self, table: &str, families: &[&str]) {
        self.cbt(&format!("createtable {table} families={}", families.join(",")));
    }

    fn create_expiring(&self, table: &str) {
        self.create(table, &["cf"]);
        self.cbt(&format!("setgcpolicy {table} cf maxversions=1 or maxage=1d"));
    }

    fn put(&self, table: &str, key: &[u8], column: &str, value: &[u8], millis: i64) {
        let (family, qualifier) = column.split_once(':').unwrap();
        let cell = mutation::SetCell {
            family_name: family.into(),
            column_qualifier: qualifier.into(),
            timestamp_micros: millis * 1000,
            value: value.into(),
        };
        let mutations = vec![Mutation { mutation: Some(mutation::Mutation::SetCell(cell)) }];
        let request = MutateRowRequest {
            table_name: format!("{INSTANCE}/tables/{table}"),
            row_key: key.into(),
            mutations,
            ..Default::default()
        };
        RUNTIME.block_on(self.build_client().mutate_row(request)).unwrap();
    }

    fn read_cells(&self, table: &str) -> Cells {
        RUNTIME.block_on(async {
            let request = ReadRowsRequest {
                table_name: format!("{INSTANCE}/tables/{table}"),
                ..Default::default()
            };
            let mut cells = Cells::new();
            let mut responses = match self.build_client().read_rows(request).await {
                Err(status) if status.code() == tonic::Code::NotFound => return cells,
                responses => responses.unwrap().into_inner(),
            };
            // The emulator sends whole cells with their full names, the newest first.
            while let Some(response) = responses.message().await.unwrap() {
                for chunk in response.chunks {
                    let qualifier = String::from_utf8(chunk.qualifier.unwrap()).unwrap();
                    cells
                        .entry((
                            chunk.row_key,
                            format!("{}:{qualifier}", chunk.family_name.unwrap()),
                        ))
                        .or_insert(chunk.value);
                }
            }
            cells
        })
    }
}
