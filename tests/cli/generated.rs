//! Committed files that must agree with the code.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

fn files(directory: &Path) -> BTreeMap<std::ffi::OsString, String> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read_to_string(entry.path()).unwrap())).collect()
}

#[test]
fn the_committed_crds_and_the_charts_copy_are_current() {
    let fresh = tempfile::tempdir().unwrap();
    crate::stowage(&format!("crds --out {}", fresh.path().display()), "").success();
    assert_eq!(files(fresh.path()).len(), stowage::api::crds().len());
    for directory in ["crds", "charts/stowage/files/crds"] {
        assert!(files(Path::new(directory)) == files(fresh.path()), "{directory} is stale: run `make crds`");
    }
}

#[test]
fn the_chart_has_the_crates_version() {
    let chart: serde_json::Value =
        serde_saphyr::from_str(include_str!("../../charts/stowage/Chart.yaml")).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}
