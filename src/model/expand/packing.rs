//! Takes the bulk out of a Workflow that is too large for etcd, and puts it back.

use std::collections::BTreeMap;
use std::io::Read;
use std::mem::take;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::limits::{Allowance, MOST_DATASETS, MOST_TASKS};
use crate::api::{Dataset, List, Packed, Task, WorkflowSpec};
use crate::model::Invalid;
use crate::model::invalid::Subject;

/// A larger Workflow is packed. Each change of its status would send all of it to everyone who watches.
const LARGEST_PLAIN: usize = 512 << 10;
/// In base64, a part stays well within etcd's limit.
pub const PART_BYTES: usize = 700 << 10;
pub const MOST_PARTS: usize = 64;
const MOST_BYTES: usize = 128 << 20;
/// A value takes far more memory than the three bytes in which it can be written.
const MOST_VALUES: usize = 8_000_000;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Bulk<T, D> {
    tasks: Vec<T>,
    datasets: Vec<D>,
    lists: BTreeMap<String, List>,
}

/// Returns the bytes for the parts, which are none if the spec is small enough as it is.
pub fn pack(spec: &mut WorkflowSpec, name: &str) -> Result<Vec<u8>, Invalid> {
    let invalid = |cause: String| Subject::new("Workflow", name).invalid("spec", cause);
    let bulk = Bulk {
        tasks: take(&mut spec.tasks),
        datasets: take(&mut spec.datasets),
        lists: take(&mut spec.lists),
    };
    let json = serde_json::to_vec(&bulk).map_err(|error| invalid(error.to_string()))?;
    if json.len() <= LARGEST_PLAIN {
        (spec.tasks, spec.datasets, spec.lists) = (bulk.tasks, bulk.datasets, bulk.lists);
        return Ok(Vec::new());
    }
    check_text(&json).and_then(|()| check_counts(&bulk)).map_err(invalid)?;
    let bytes = zstd::bulk::compress(&json, 3).map_err(|error| invalid(error.to_string()))?;
    let parts = bytes.len().div_ceil(PART_BYTES);
    check_parts(parts).map_err(invalid)?;
    spec.packed = Some(Packed { parts: parts as u32, digest: blake3::hash(&bytes).to_string() });
    Ok(bytes)
}

/// The spec as it was before [`pack`]. `bytes` are its parts, which anyone in its namespace may have written.
pub fn unpack(mut spec: WorkflowSpec, bytes: &[u8], name: &str) -> Result<WorkflowSpec, Invalid> {
    let Some(packed) = spec.packed.take() else { return Ok(spec) };
    let invalid = |cause: String| Subject::new("Workflow", name).invalid("spec.packed", cause);
    if !(spec.tasks.is_empty() && spec.datasets.is_empty() && spec.lists.is_empty()) {
        return Err(invalid("a packed Workflow has no tasks, datasets or lists of its own".into()));
    }
    let Bulk { tasks, datasets, lists } = read(&packed, bytes).map_err(invalid)?;
    Ok(WorkflowSpec { tasks, datasets, lists, ..spec })
}

fn read(packed: &Packed, bytes: &[u8]) -> Result<Bulk<Task, Dataset>, String> {
    fn each<T: DeserializeOwned>(entries: &[&RawValue]) -> Result<Vec<T>, String> {
        entries
            .iter()
            .map(|entry| serde_json::from_str(entry.get()).map_err(|error| error.to_string()))
            .collect()
    }
    check_parts(packed.parts as usize)?;
    if blake3::hash(bytes).to_string() != packed.digest {
        return Err("the parts do not match the digest: submit the Workflow again".into());
    }
    let mut json = Vec::new();
    zstd::Decoder::new(bytes)
        .and_then(|decoder| decoder.take(MOST_BYTES as u64 + 1).read_to_end(&mut json))
        .map_err(|error| error.to_string())?;
    check_text(&json)?;
    let raw: Bulk<&RawValue, &RawValue> = serde_json::from_slice(&json).map_err(|error| error.to_string())?;
    check_counts(&raw)?;
    Ok(Bulk { tasks: each(&raw.tasks)?, datasets: each(&raw.datasets)?, lists: raw.lists })
}

fn check_parts(parts: usize) -> Result<(), String> {
    at_most((MOST_PARTS * PART_BYTES) >> 10, (parts * PART_BYTES) >> 10, "KiB when it is compressed")
}

fn check_text(json: &[u8]) -> Result<(), String> {
    at_most(MOST_BYTES >> 20, json.len().div_ceil(1 << 20), "MiB as JSON")?;
    at_most(MOST_VALUES, json.iter().filter(|&&byte| byte == b',').count(), "commas as JSON")
}

fn check_counts<T, D>(bulk: &Bulk<T, D>) -> Result<(), String> {
    at_most(MOST_TASKS, bulk.tasks.len(), "tasks")?;
    at_most(MOST_DATASETS, bulk.datasets.len(), "entries of datasets")
}

fn at_most(most: usize, amount: usize, what: &str) -> Result<(), String> {
    if amount > most { Err(format!("a Workflow may have at most {most} {what}")) } else { Ok(()) }
}

/// Refuses a task that would not fit in a TaskBinding.
pub(in crate::model) fn check_size(task: &Task) -> Result<(), String> {
    let allowance = Allowance::for_entry();
    let words = [&task.command, &task.args, &task.inputs, &task.outputs, &task.after].into_iter().flatten();
    let values = task.env.iter().flat_map(|variable| &variable.value).chain(task.paths.values());
    words.chain(values).try_for_each(|word| allowance.spend(1, word.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(tasks: usize) -> WorkflowSpec {
        let task = |index| Task { name: format!("task-{index}"), ..Task::default() };
        WorkflowSpec { tasks: (0..tasks).map(task).collect(), seed: 7, ..WorkflowSpec::default() }
    }

    #[test]
    fn only_a_large_spec_is_packed_and_only_its_own_bytes_bring_it_back() {
        let mut small = spec(10);
        assert!(pack(&mut small, "w").unwrap().is_empty());
        assert_eq!(small, spec(10));

        let mut large = spec(30_000);
        let bytes = pack(&mut large, "w").unwrap();
        assert!(large.tasks.is_empty());
        assert!(unpack(large.clone(), &bytes[1..], "w").unwrap_err().cause.contains("digest"));
        assert_eq!(unpack(large, &bytes, "w").unwrap(), spec(30_000));
    }

    #[test]
    fn a_few_bytes_cannot_stand_for_more_than_the_limits() {
        for (entry, times, cause) in [("{},", MOST_TASKS, "200000 tasks"), ("0,", MOST_VALUES, "commas")] {
            let json = format!(r#"{{"datasets":[],"lists":{{}},"tasks":[{}0]}}"#, entry.repeat(times));
            let bytes = zstd::bulk::compress(json.as_bytes(), 1).unwrap();
            let packed = Some(Packed { parts: 1, digest: blake3::hash(&bytes).to_string() });
            let refusal = unpack(WorkflowSpec { packed, ..spec(0) }, &bytes, "w").unwrap_err();
            assert!(refusal.cause.contains(cause), "{refusal}");
        }
    }
}
