//! Preflight checks on the instance: the permission to create the table, and the app profile.

use googleapis_tonic_google_bigtable_admin_v2::google::bigtable::admin::v2::{
    AppProfile, ListAppProfilesRequest,
    app_profile::{Isolation, RoutingPolicy},
};
use googleapis_tonic_google_bigtable_admin_v2::google::iam::v1::TestIamPermissionsRequest;
use tonic::{Code, Response, Status};

use super::Bigtable;
use super::connection::RequestContext;
use super::status::PROFILE_HINT;
use crate::net::retry::{RpcError, RpcErrorKind, RpcResult};
use crate::store::Schema;

const DEFAULT_PROFILE: &str = "default";

impl Bigtable {
    /// Passes if the check itself is denied; the write then finds any missing permission.
    pub(super) async fn check_create_permission(&self, schema: Schema) -> RpcResult<()> {
        let (resource, permission) = match schema {
            Schema::NoTable => (self.format_instance_path(), "bigtable.tables.create"),
            _ => (self.table_path.clone(), "bigtable.tables.update"),
        };
        let message = TestIamPermissionsRequest {
            resource: resource.clone(),
            permissions: vec![permission.into()],
        };
        let (request, context) =
            self.connection.build_request(message, &[("resource", &resource)]).await?;
        let response = match schema {
            Schema::NoTable => {
                self.connection.get_instance_admin_client().test_iam_permissions(request).await
            }
            _ => self.connection.get_table_admin_client().test_iam_permissions(request).await,
        };
        match ignore_if_denied(response, &context)? {
            Some(granted) if granted.permissions.is_empty() => Err(self
                .new_create_denied_error(schema, &format!("these credentials lack {permission}"))),
            _ => Ok(()),
        }
    }

    /// Rejects a Data Boost profile, whose reads can miss the last half hour of writes.
    pub(super) async fn check_profile_reads_recent_writes(&self) -> RpcResult<()> {
        let profile_id = self.get_selected_profile_id();
        let profiles = self.list_profiles().await?.unwrap_or_default();
        if !profiles
            .iter()
            .any(|profile| get_profile_id(profile) == profile_id && is_data_boost(profile))
        {
            return Ok(());
        }
        let message = format!(
            "the app profile {profile_id} uses Data Boost, which can miss recent writes and so \
             give wrong counts; choose a standard app profile"
        );
        Err(RpcErrorKind::Permanent.with_message(message).with_setting("app_profile"))
    }

    fn get_selected_profile_id(&self) -> &str {
        if self.app_profile.is_empty() { DEFAULT_PROFILE } else { &self.app_profile }
    }

    pub(super) async fn check_profile_allows_writes(&self) -> RpcResult<()> {
        let Some(profiles) = self.list_profiles().await? else { return Ok(()) };
        let profile_id = self.get_selected_profile_id();
        let problem = match profiles.iter().find(|profile| get_profile_id(profile) == profile_id) {
            Some(profile) if allows_transactions(profile) => return Ok(()),
            Some(_) => format!("the app profile {profile_id} does not allow conditional writes"),
            None => format!("instance {} has no app profile {profile_id}", self.instance),
        };
        let hint = self.format_profile_hint(&profiles);
        Err(RpcErrorKind::Permanent.with_message(format!("{problem}{PROFILE_HINT}{hint}")))
    }

    /// Extends the `error` of a conditional write that the app profile does not allow.
    pub(super) async fn append_profile_hint(&self, error: RpcError) -> RpcError {
        // If listing fails, `error` must still be reported, with a less specific hint.
        let profiles = self.list_profiles().await.ok().flatten().unwrap_or_default();
        RpcErrorKind::Permanent.with_message(error.message + &self.format_profile_hint(&profiles))
    }

    fn format_profile_hint(&self, profiles: &[AppProfile]) -> String {
        if let Some(suitable) = profiles.iter().find(|profile| allows_transactions(profile)) {
            return format!(".\nThe app profile {} would do", get_profile_id(suitable));
        }
        let Self { project, instance, .. } = self;
        format!(
            ".\nCreate one for a CLUSTER of the instance, and use it for every command on this table:\n  \
             gcloud bigtable app-profiles create wordcount --project={project} \
             --instance={instance} --route-to=CLUSTER --transactional-writes"
        )
    }

    /// Returns `None` if the list is denied or incomplete.
    async fn list_profiles(&self) -> RpcResult<Option<Vec<AppProfile>>> {
        if self.connection.is_emulator() {
            return Ok(None);
        }
        let parent = self.format_instance_path();
        let message = ListAppProfilesRequest { parent: parent.clone(), ..Default::default() };
        let (request, context) =
            self.connection.build_request(message, &[("parent", &parent)]).await?;
        let listed = ignore_if_denied(
            self.connection.get_instance_admin_client().list_app_profiles(request).await,
            &context,
        )?;
        let complete_list = listed
            .filter(|list| list.next_page_token.is_empty() && list.failed_locations.is_empty());
        Ok(complete_list.map(|list| list.app_profiles))
    }
}

fn ignore_if_denied<T>(
    response: Result<Response<T>, Status>,
    context: &RequestContext,
) -> RpcResult<Option<T>> {
    match response {
        Ok(response) => Ok(Some(response.into_inner())),
        Err(status) if matches!(status.code(), Code::PermissionDenied | Code::Unimplemented) => {
            Ok(None)
        }
        Err(status) => Err(context.classify_status(&status)),
    }
}

fn get_profile_id(profile: &AppProfile) -> &str {
    profile.name.rsplit('/').next().unwrap_or_default()
}

fn is_data_boost(profile: &AppProfile) -> bool {
    matches!(profile.isolation, Some(Isolation::DataBoostIsolationReadOnly(_)))
}

fn allows_transactions(profile: &AppProfile) -> bool {
    !is_data_boost(profile)
        && matches!(
            &profile.routing_policy,
            Some(RoutingPolicy::SingleClusterRouting(routing)) if routing.allow_transactional_writes
        )
}
