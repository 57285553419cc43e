//! The labels, annotations and names by which Stowage finds its own objects.

/// On everything made for a run: the Workflow's UID.
pub const RUN: &str = "stowage.dev/run";
/// On a member namespace and what is in it: the Workflow's namespace on the hub.
pub const TENANT: &str = "stowage.dev/tenant";
/// On everything made for a run: the Workflow's name, through [`shorten`].
pub const WORKFLOW: &str = "stowage.dev/workflow";
/// On everything made in a member cluster: the DataCenter's name, through [`shorten`].
pub const DATA_CENTER: &str = "stowage.dev/datacenter";
/// On everything that a hub makes in a member cluster: which hub, so that it sweeps only its own.
pub const HUB: &str = "stowage.dev/hub";
/// On a Workflow. `"true"` cancels the run and keeps its status.
pub const CANCEL: &str = "stowage.dev/cancel";
/// On a Workflow. Each new value retries a failed or cancelled run from where it stopped.
pub const RETRY: &str = "stowage.dev/retry";
/// On a Namespace of the hub: the most that its Workflows may cost in a calendar month.
pub const MONTHLY_BUDGET: &str = "stowage.dev/monthly-budget";
/// Holds an object until what it stands for has been removed.
pub const FINALIZER: &str = "stowage.dev/cleanup";

const LONGEST_LABEL: usize = 63;
const HASH_LENGTH: usize = 10;

/// The member namespace that runs the work of a hub namespace.
pub fn member_namespace(tenant: &str) -> String {
    shorten(&format!("stowage-{tenant}"))
}

/// Whether this could name an object, and so is safe in a URL's path.
pub fn is_object_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.starts_with(is_plain) && name.chars().all(|c| is_plain(c) || "-.".contains(c))
}

/// Fits an object's name into a label. Names that could pass for shortened ones get a hash too, so
/// distinct names stay distinct.
pub fn shorten(name: &str) -> String {
    if name.len() < LONGEST_LABEL {
        return name.to_owned();
    }
    let head = &name[..name.floor_char_boundary(LONGEST_LABEL - HASH_LENGTH - 1)];
    format!("{head}-{}", &blake3::hash(name.as_bytes()).to_hex()[..HASH_LENGTH])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_stay_distinct_and_fit_a_label() {
        let (a, b) = (shorten(&format!("{}a", "x".repeat(252))), shorten(&format!("{}b", "x".repeat(252))));
        assert_ne!(a, b);
        assert_eq!(a.len(), 63);
        assert_ne!(shorten(&a), a);
        assert_eq!(member_namespace("default"), "stowage-default");
    }
}
