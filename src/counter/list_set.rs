//! Derives the provenance of a sum of count lists, and refuses lists whose sum would be wrong.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use crate::counts::Provenance;
use crate::error::{InputProblem, Result};
use crate::escape::escape_path;
use crate::file_metadata::FileMetadata;
use crate::input::{InputStats, ListOrigin};
use crate::parallel::lock;
use crate::words::DEFAULT_DESCRIPTION;

const TRUNCATED: &str = "omits rare words, as it was written with --min-count or --top";

/// The count lists of one job, which its threads share.
pub struct ListSet {
    /// What the options say.
    declared: Provenance,
    /// The tasks of a cluster job must agree, so none may infer anything from its own lists.
    is_task: bool,
    /// Unless the options require documents, the first entry decides.
    has_documents: OnceLock<bool>,
    merged: Mutex<Option<ListSummary>>,
}

/// One list, or the sum of several.
struct ListSummary {
    /// The first list, for error messages.
    path: Arc<Path>,
    /// Once the options are applied. `documents` is `None` unless every list records its total.
    provenance: Provenance,
    is_truncated: bool,
    /// The number of documents of each group, for the groups whose lists record it.
    groups: BTreeMap<String, u64>,
}

impl ListSet {
    pub fn new(declared: Provenance) -> Self {
        let has_documents =
            if declared.documents.is_some() { true.into() } else { OnceLock::new() };
        Self { declared, is_task: false, has_documents, merged: Mutex::default() }
    }

    pub fn for_cluster_task(declared: Provenance) -> Self {
        let has_documents = declared.documents.is_some().into();
        Self { is_task: true, has_documents, ..Self::new(declared) }
    }

    /// Fails unless all entries agree.
    #[inline]
    pub fn validate_documents(&self, has_documents: bool) -> Result<(), InputProblem> {
        if has_documents == *self.has_documents.get_or_init(|| has_documents) {
            return Ok(());
        }
        Err(InputProblem::DocumentsDiffer { has_documents })
    }

    /// Whether the words of a list already conform to the word options.
    pub fn has_declared_options(&self, metadata: &FileMetadata) -> bool {
        metadata.word_options == self.declared.word_options
    }

    /// Call this exactly once for a list that has metadata, and at least once for any other.
    pub fn add_list(&self, path: &Arc<Path>, origin: &ListOrigin) -> Result<()> {
        let to_error = |reason| InputProblem::CountsConflict(reason).at(&**path);
        let list = self.summarize_list(path, origin).map_err(to_error)?;
        match &mut *lock(&self.merged) {
            Some(merged) => merged.add(list).map_err(to_error),
            none => {
                *none = Some(list);
                Ok(())
            }
        }
    }

    /// Returns the provenance of the sum, and adds the recorded numbers of documents to `stats`.
    pub fn finish(self, stats: &mut InputStats) -> Provenance {
        let Some(merged) = lock(&self.merged).take().filter(|_| !self.is_task) else {
            return self.declared;
        };
        let ListSummary { mut provenance, groups, .. } = merged;
        let has_documents = self.has_documents.get().copied();
        if !has_documents.unwrap_or(provenance.documents.is_some()) {
            provenance.documents = None;
            provenance.document_unit = None;
        } else {
            stats.documents = stats.documents.or(provenance.documents);
        }
        let is_total_known = provenance.documents.is_some();
        for (name, document_count) in groups {
            stats.groups.insert(name, if is_total_known { document_count } else { 0 });
        }
        if has_documents == Some(true) {
            provenance.documents.get_or_insert(0);
        }
        provenance
    }

    fn summarize_list(&self, path: &Arc<Path>, origin: &ListOrigin) -> Result<ListSummary, String> {
        let mut list = ListSummary {
            path: path.clone(),
            provenance: Provenance { documents: None, ..self.declared.clone() },
            is_truncated: false,
            groups: BTreeMap::new(),
        };
        let Some(metadata) = origin.metadata else { return Ok(list) };
        list.is_truncated = metadata.is_truncated();
        apply_metadata(&mut list.provenance, metadata)?;

        let recorded_group_by = &metadata.group_by;
        if origin.keeps_recorded_groups {
            list.provenance.group_by = list.provenance.group_by.or(recorded_group_by.clone());
            list.groups.clone_from(&metadata.groups);
        } else if recorded_group_by.is_some() && list.is_truncated {
            return Err(format!("it {TRUNCATED}, so a sum of its groups would be too low"));
        } else if let Some(name) = origin.partition_group {
            list.groups.insert(name.into(), list.provenance.documents.unwrap_or(0));
        }

        let Provenance { word_options, group_by, .. } = &list.provenance;
        let differs =
            (word_options, group_by) != (&self.declared.word_options, &self.declared.group_by);
        if self.is_task && (differs || list.is_truncated) {
            return Err("it records word options, groups or a minimum count that the tasks of a \
                        cluster job cannot adopt; load it without --engine"
                .into());
        }
        Ok(list)
    }
}

impl ListSummary {
    fn add(&mut self, other: Self) -> Result<(), String> {
        let first_path = escape_path(&self.path);
        let (first, added) = (&mut self.provenance, other.provenance);
        if self.is_truncated || other.is_truncated {
            let name = if other.is_truncated { "it" } else { &first_path };
            return Err(format!(
                "{name} {TRUNCATED}, so a sum with other counts would be too low; write the files \
                 without that flag, and give it when you sum them"
            ));
        }
        let describe_difference = |added: &str, first: &str| {
            format!(
                "its counts have {added}, and those of {first_path} have {first}; count both alike"
            )
        };
        if first.word_options != added.word_options {
            let [added, first] = [&added, &*first].map(|it| format!("`{}`", it.word_options));
            return Err(describe_difference(&added, &first));
        }
        if first.group_by != added.group_by {
            let [added, first] = [&added, &*first].map(|it| match &it.group_by {
                Some(name) => format!("groups by {name:?}"),
                None => "no groups".into(),
            });
            return Err(describe_difference(&added, &first));
        }
        if let Some((added, first)) = added.document_unit.zip(first.document_unit)
            && added != first
        {
            let [added, first] = [added, first].map(|it| format!("`--per {it:?}`").to_lowercase());
            return Err(describe_difference(&added, &first));
        }
        first.document_unit = first.document_unit.or(added.document_unit);
        first.documents = first.documents.zip(added.documents).map(|(a, b)| a.saturating_add(b));
        first.word_lists = first.word_lists.take().or(added.word_lists);
        first.from_count_lists |= added.from_count_lists;
        for (name, document_count) in other.groups {
            let sum = self.groups.entry(name).or_default();
            *sum = sum.saturating_add(document_count);
        }
        Ok(())
    }
}

/// Completes `provenance`, which is what the options say, with what a file records.
fn apply_metadata(provenance: &mut Provenance, recorded: &FileMetadata) -> Result<(), String> {
    if provenance.word_options == DEFAULT_DESCRIPTION {
        provenance.word_options.clone_from(&recorded.word_options);
        provenance.word_lists.clone_from(&recorded.word_lists);
    } else if !includes_flags(&provenance.word_options, &recorded.word_options) {
        return Err(format!(
            "it was counted with `{}`, which `{}` would not record; omit the word options, or \
             repeat the file's among them",
            recorded.word_options, provenance.word_options
        ));
    }
    if let Some((given, recorded)) = provenance.document_unit.zip(recorded.document_unit)
        && given != recorded
    {
        let flag = format!("--per {recorded:?}").to_lowercase();
        return Err(format!("its documents were counted with `{flag}`; omit --per"));
    }
    provenance.document_unit = provenance.document_unit.or(recorded.document_unit);
    // A total of zero with some words means that the total was unknown.
    provenance.documents = recorded.documents.filter(|&total| total > 0 || recorded.words == 0);
    provenance.min_count = provenance.min_count.max(recorded.min_count);
    provenance.from_count_lists = recorded.from_count_lists;
    Ok(())
}

/// Whether the description `given` has each flag of `recorded` with the same value. The default word
/// rule needs no flag.
fn includes_flags(given: &str, recorded: &str) -> bool {
    let mut required = recorded.trim_prefix(DEFAULT_DESCRIPTION).split("--").map(str::trim);
    required.all(|flag| given.split("--").any(|it| it.trim() == flag))
}
