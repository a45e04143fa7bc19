//! Reads the table's schema, and creates the table or its column family.

use googleapis_tonic_google_bigtable_admin_v2::google::bigtable::admin::v2::{
    ColumnFamily, CreateTableRequest, GcRule, GetTableRequest, ListTablesRequest,
    ModifyColumnFamiliesRequest, Table, create_table_request::Split, gc_rule::Rule,
    modify_column_families_request::Modification,
    modify_column_families_request::modification::Mod,
};
use tonic::{Code, Status};

use super::Bigtable;
use super::connection::RequestContext;
use super::status::lacks_scope;
use crate::net::retry::{RpcError, RpcErrorKind, RpcResult};
use crate::store::{FAMILY, Schema};

impl Bigtable {
    pub(super) async fn read_schema(&self) -> RpcResult<Schema> {
        let message = GetTableRequest { name: self.table_path.clone(), ..Default::default() };
        let (request, context) =
            self.connection.build_request(message, &[("name", &self.table_path)]).await?;
        let table = match self.connection.get_table_admin_client().get_table(request).await {
            Ok(table) => table.into_inner(),
            Err(status) if status.code() == Code::NotFound => {
                return self.check_instance().await.map(|()| Schema::NoTable);
            }
            // A role may allow data requests only. If the table is missing too, this status says
            // why it cannot be created, for example because the admin API is disabled.
            Err(status) if status.code() == Code::PermissionDenied => {
                return match self.sample_row_keys().await {
                    Err(error) if error.kind == RpcErrorKind::NotFound => {
                        Err(context.classify_status(&status))
                    }
                    _ => Ok(Schema::Ready { max_age: None }),
                };
            }
            Err(status) => return Err(context.classify_status(&status)),
        };
        match table.column_families.get(FAMILY) {
            None => Ok(Schema::NoFamily),
            Some(family) if family.value_type.is_none() => {
                Ok(Schema::Ready { max_age: family.gc_rule.as_ref().and_then(get_max_age) })
            }
            Some(_) => Err(RpcErrorKind::Permanent.with_message(format!(
                "family {FAMILY} of this table is an aggregate, which cannot hold plain counts; choose another table"
            ))),
        }
    }

    /// GetTable returns NOT_FOUND for a missing instance too; ListTables tells the two apart.
    async fn check_instance(&self) -> RpcResult<()> {
        if self.connection.is_emulator() {
            return Ok(());
        }
        let message = ListTablesRequest {
            parent: self.format_instance_path(),
            page_size: 1,
            ..Default::default()
        };
        let (request, context) = self
            .connection
            .build_request(message, &[("parent", &self.format_instance_path())])
            .await?;
        match self.connection.get_table_admin_client().list_tables(request).await {
            Err(status) if status.code() == Code::NotFound => Err(RpcErrorKind::NotFound.with_message(format!(
                "project {} has no instance {} ({}); check its name against `cbt -project {0} listinstances`",
                self.project, self.instance, context.format_message(&status)
            ))),
            Err(status)
                if !matches!(status.code(), Code::PermissionDenied | Code::Unimplemented) =>
            {
                Err(context.classify_status(&status))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn create_table(&self, splits: &[Vec<u8>]) -> RpcResult<bool> {
        let families = [(FAMILY.into(), build_family())];
        let message = CreateTableRequest {
            parent: self.format_instance_path(),
            table_id: self.table.clone(),
            table: Some(Table { column_families: families.into(), ..Default::default() }),
            initial_splits: splits.iter().map(|key| Split { key: key.clone() }).collect(),
        };
        let (request, context) = self
            .connection
            .build_request(message, &[("parent", &self.format_instance_path())])
            .await?;
        let status = self.connection.get_table_admin_client().create_table(request).await.err();
        self.interpret_create_status(Schema::NoTable, status, &context)
    }

    pub(super) async fn create_family(&self) -> RpcResult<bool> {
        let create = Modification {
            id: FAMILY.into(),
            r#mod: Some(Mod::Create(build_family())),
            ..Default::default()
        };
        let message = ModifyColumnFamiliesRequest {
            name: self.table_path.clone(),
            modifications: vec![create],
            ..Default::default()
        };
        let (request, context) =
            self.connection.build_request(message, &[("name", &self.table_path)]).await?;
        let status =
            self.connection.get_table_admin_client().modify_column_families(request).await.err();
        self.interpret_create_status(Schema::NoFamily, status, &context)
    }

    fn interpret_create_status(
        &self,
        schema: Schema,
        status: Option<Status>,
        context: &RequestContext,
    ) -> RpcResult<bool> {
        let Some(status) = status else { return Ok(true) };
        match status.code() {
            Code::AlreadyExists => Ok(false),
            Code::PermissionDenied if !lacks_scope(&status) => {
                Err(self.new_create_denied_error(schema, &context.format_message(&status)))
            }
            _ => Err(context.classify_status(&status)),
        }
    }

    pub(super) fn new_create_denied_error(&self, schema: Schema, reason: &str) -> RpcError {
        let cbt_arguments = match schema {
            Schema::NoTable => {
                format!("createtable {} families={FAMILY}:maxversions=1", self.table)
            }
            _ => format!("createfamily {} {FAMILY}:maxversions=1", self.table),
        };
        RpcErrorKind::Denied.with_message(format!(
            "{reason}; creating the table or its family needs roles/bigtable.admin; \
             have someone with that role run:\n  {} {cbt_arguments}",
            self.format_cbt_command()
        ))
    }
}

fn build_family() -> ColumnFamily {
    let one_version = GcRule { rule: Some(Rule::MaxNumVersions(1)) };
    ColumnFamily { gc_rule: Some(one_version), ..Default::default() }
}

/// Returns the age at which `rule` expires the newest cell of a column, if it does.
fn get_max_age(rule: &GcRule) -> Option<std::time::Duration> {
    match rule.rule.as_ref()? {
        Rule::MaxAge(age) => Some((*age).try_into().unwrap_or_default()),
        Rule::Union(any) => any.rules.iter().filter_map(get_max_age).min(),
        Rule::Intersection(all) => {
            let ages: Option<Vec<_>> = all.rules.iter().map(get_max_age).collect();
            ages?.into_iter().max()
        }
        Rule::MaxNumVersions(_) => None,
    }
}
