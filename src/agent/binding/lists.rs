//! The items of the lists over a task's outputs, from which the hub makes further tasks.

use std::sync::Arc;

use crate::api::{BoundTask, Pattern, REPORTED_BYTES, REPORTED_ITEMS};
use crate::storage::Manifest;

/// `manifests` are those of the task's outputs. The items have to fit in the binding's report.
pub fn items(task: &BoundTask, manifests: &[Arc<Manifest>]) -> Result<Vec<Vec<String>>, String> {
    let (mut lists, mut count, mut bytes) = (Vec::new(), 0, 0);
    for text in &task.lists {
        let pattern: Pattern = text.parse()?;
        let outputs = task.outputs.iter().zip(manifests).filter(|(output, _)| output.name == pattern.dataset);
        let items =
            pattern.items(outputs.flat_map(|(_, manifest)| &manifest.entries).map(|entry| &*entry.path));
        count += items.len();
        bytes += items.iter().map(|item| item.escape_debug().count().max(item.len())).sum::<usize>();
        // As a failure of the task, this is one that a retry can mend.
        if items.is_empty() {
            return Err(format!("nothing that it wrote matches {pattern}, which a list needs"));
        }
        if count > REPORTED_ITEMS || bytes > REPORTED_BYTES {
            let most = format!("{REPORTED_ITEMS} items, or {} KiB of them", REPORTED_BYTES >> 10);
            return Err(format!(
                "{pattern} has {} matches, and a task may give lists at most {most}",
                items.len()
            ));
        }
        lists.push(items);
    }
    Ok(lists)
}
