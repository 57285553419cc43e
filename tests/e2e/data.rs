//! `stowage cp` and `ls`.

use std::fs;

use crate::harness::{Tenant, User, stowage};

#[test]
fn a_tenant_copies_a_tree_in_and_out_and_replaces_nothing_unasked() {
    let (tenant, disk) = (Tenant::new("data"), tempfile::tempdir().unwrap());
    let (user, root) = (User::of(&tenant), disk.path().display());
    let large: Vec<u8> = (0..9u32 << 20).map(|index| (index % 251) as u8).collect();
    let files = [("deep/large", &large[..]), ("empty", b""), ("é %2F#?+.txt", b"odd")];
    fs::create_dir_all(disk.path().join("in/deep")).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(disk.path().join("in").join(name), bytes).unwrap());

    assert!(user.stowage(&format!("cp {root}/in us-west:tree")).text().starts_with("files copied: 3"));
    assert!(tenant.get("us-west", "tree/deep/large") == large);
    let paths = |arguments: &str| {
        let listing = user.stowage(&format!("ls --output json {arguments}")).json();
        Vec::from_iter(
            listing.as_array().unwrap().iter().map(|line| line["path"].as_str().unwrap().to_owned()),
        )
    };
    tenant.put("us-west", ".stowage/private", "x");
    assert_eq!(paths("us-west:"), ["tree/"]);
    assert_eq!(paths("--recursive us-west:tree"), files.map(|(name, _)| name));

    user.stowage(&format!("cp us-west:tree {root}/out")).text();
    assert!(
        files.iter().all(|(name, bytes)| fs::read(disk.path().join("out").join(name)).unwrap() == *bytes)
    );
    user.stowage(&format!("cp us-west:tree/empty {root}/out")).assert_refused("--overwrite");
    fs::write(disk.path().join("empty"), "new").unwrap();
    user.stowage(&format!("cp {root}/empty us-west:tree/")).assert_refused("--overwrite");
    user.stowage(&format!("cp {root}/empty us-west:tree --overwrite"))
        .assert_refused("both a file and a directory");
    user.stowage(&format!("cp {root}/empty us-west:tree/ --overwrite")).text();
    assert_eq!(tenant.get("us-west", "tree/empty"), b"new");
}

#[test]
fn no_path_leaves_the_namespace_and_a_viewer_gets_no_data() {
    let tenant = Tenant::new("data-rights");
    let user = User::of(&tenant);
    user.stowage("ls us-west:../default").assert_refused("leaves the namespace");
    user.stowage("ls us-west:.stowage/runs").assert_refused("Stowage's own prefix");
    user.stowage("ls us-west:s3://other/x").assert_refused("no grant");
    user.stowage("ls us-west:missing").assert_refused("there is nothing at");
    user.stowage("ls us-wets:").assert_refused("did you mean \"us-west\"");
    tenant.kubectl("create rolebinding viewer --clusterrole stowage-viewer --user viewer").text();
    stowage(&format!("ls us-west: --as viewer --namespace {}", tenant.namespace)).assert_refused("forbidden");
}
