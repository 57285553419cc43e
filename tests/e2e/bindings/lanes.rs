//! What a task sees, in any kind of image.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{BUSYBOX, SITE, Site, merged, producer, task};
use crate::harness::{Cmd, Tenant, eventually, sandbox};

/// Quotes, newlines, and what Kubernetes or a shell would expand.
const AWKWARD: &str = "a 'b' \"c\"\n; `id` $(HOME) $$ $(X";

const MAKE_TREE: &str = "mkdir -p /stowage/out/o/empty/nested /stowage/out/o/private; cd /stowage/out/o
    : >zero; echo 'exit 0' >run; chmod 700 run; ln -s ../zero private/link
    yes | head -c 20000000 >private/large; chmod 600 private/large";
const CHECK_TREE: &str =
    "cd /stowage/in/0; test -d empty/nested -a -f zero -a ! -s zero -a -x run -a ! -x zero
    test $(readlink private/link) = ../zero; yes | head -c 20000000 | cmp - private/large
    if touch new || echo >>private/large; then exit 1; fi";

/// Loads an image that holds busybox and nothing else, not even `/tmp`. With no `applets`, it has no shell.
fn image(name: &str, applets: bool, config: Value) -> String {
    let root = tempfile::tempdir().unwrap();
    let bin = root.path().join("bin");
    fs::create_dir(&bin).unwrap();
    fs::set_permissions(root.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let busybox = format!("{}/../node/usr/bin/busybox", sandbox("tools").text().trim());
    fs::copy(&busybox, bin.join("busybox")).unwrap();
    for applet in Cmd::new(&busybox).arg("--list").text().lines().filter(|&name| applets && name != "busybox")
    {
        std::os::unix::fs::symlink("busybox", bin.join(applet)).unwrap();
    }
    let name = format!("localhost/{name}:1");
    sandbox(&format!("image {name}")).arg(root.path()).arg(config.to_string()).text();
    name
}

#[test]
fn chains_pass_files_and_share_one_pod() {
    let site = Site::new("chains");
    let link = |id: u64| match id % 10 {
        0 => producer(id, &[], "echo 0 >/stowage/out/o"),
        n => producer(
            id,
            &[id - 1],
            &format!("test $(cat /stowage/in/*) = {}; echo {n} >/stowage/out/o", n - 1),
        ),
    };
    let report = site.bind("b", (0..100).map(link), json!({})).succeeds(0..100);
    assert!(report.done.iter().all(|done| done.sizes == [2] && done.start <= done.end));
    assert_eq!((report.progress.as_str(), report.usage.spans.len()), ("100/100", 1));
    assert_eq!(site.pods(), [] as [Value; 0]);
}

#[test]
fn a_tree_is_the_same_in_its_own_pod_and_in_another_of_another_user() {
    let site = Site::new("tree");
    let user =
        |uid: &str| json!({"lanes": {"image": image(&format!("user-{uid}"), true, json!({"User": uid}))}});
    let first = site.bind("a", [producer(0, &[], MAKE_TREE), task(1, &[0], CHECK_TREE)], user("1000"));
    let second =
        site.bind("b", [task(2, &[0], &format!("test $(id -u) = 2000; {CHECK_TREE}"))], user("2000"));
    first.succeeds(0..2);
    second.succeeds([2]);
}

#[test]
fn a_task_finds_nothing_of_the_one_before() {
    let site = Site::new("clean");
    let litter =
        "touch here /tmp/a /dev/shm/a /stowage/out/extra /stowage/out/o; mkdir -p /tmp/d/e; chmod 0 /tmp/d
        setsid sleep 999 & kill 1";
    let look =
        "test -z \"$(find . /tmp /dev/shm /stowage/in /stowage/out -mindepth 1)\" -a $PWD = /stowage/work
        if pidof sleep || env | grep -e TOKEN -e AWS || ls /var/run/secrets; then exit 1; fi";
    let in_bin = |id, script| merged(task(id, &[], script), json!({"workingDir": "/bin"}));
    let tasks = [
        producer(0, &[], "touch /stowage/out/o"),
        producer(1, &[0], litter),
        task(2, &[], look),
        in_bin(3, "touch left"),
        in_bin(4, "test ! -e left -a -e sh"),
    ];
    let in_turn = tasks
        .into_iter()
        .zip(0u64..)
        .map(|(task, id)| merged(task, json!({"after": Vec::from_iter(id.checked_sub(1))})));
    site.bind("b", in_turn, json!({"lanes": {"count": 1}})).succeeds(0..5);
}

#[test]
fn an_image_needs_no_shell_and_may_be_restricted() {
    let site = Site::of(Tenant::new("bare"), "restricted");
    let command = json!({"command": ["/bin/busybox", "cp", "/bin/busybox", "/stowage/out/o"]});
    let lanes = json!({"lanes": {"image": image("bare", false, json!({"User": "1000"}))}});
    let report = site.bind("b", [merged(producer(0, &[], ""), command)], lanes).succeeds([0]);
    assert!(report.done[0].sizes[0] > 100_000);
}

#[test]
fn arguments_and_variables_arrive_byte_for_byte_with_or_without_a_runner() {
    let site = Site::new("bytes");
    let script =
        "printf %s \"$0\" >/stowage/out/o; chmod 600 /stowage/out/o; test \"$0\" = \"$V\" -a \"$0\" = \"$S\"";
    let lanes = json!({"lanes": {
        "image": image("entrypoint", true, json!({"User": "1000", "Entrypoint": ["/bin/sh", "-exc"]})),
        "env": [{"name": "S", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
    }});
    site.kubectl("create secret generic s").arg(format!("--from-literal=k={AWKWARD}")).text();
    let wrapped = merged(producer(0, &[], script), json!({"args": [AWKWARD], "env": {"V": AWKWARD}}));
    let args = [&format!("{script}; cmp /stowage/in/0 /stowage/out/o"), AWKWARD];
    let unwrapped =
        merged(producer(1, &[0], ""), json!({"command": [], "args": args, "env": {"V": AWKWARD}}));
    let compare = task(2, &[0, 1], "cmp /stowage/in/0 /stowage/in/1");
    let report = site.bind("b", [wrapped, unwrapped, compare], lanes).succeeds(0..3);
    assert_eq!(report.done[1].sizes, [AWKWARD.len() as u64]);
}

#[test]
fn isolated_tasks_get_a_container_each() {
    let site = Site::new("isolate");
    let tasks = (0..3).map(|id| task(id, &[], "test ! -e /bin/used; touch /bin/used"));
    site.bind("b", tasks, json!({"lanes": {"isolate": true}})).succeeds(0..3);
}

#[test]
fn a_pod_is_labelled_owned_and_logs_its_tasks() {
    let site = Site::new("pod");
    let binding = site.bind("b", [task(0, &[], "printf unfinished-line; echo; sleep 999")], json!({}));
    binding.wait("a start", |report| report.running.contains(&0));
    let pod = site.pods().remove(0);
    assert_eq!(pod["metadata"]["labels"]["stowage.dev/workflow"], "w");
    assert_eq!(pod["metadata"]["ownerReferences"][0]["name"], "b");
    assert_eq!(
        (&pod["spec"]["nodeName"], &pod["spec"]["containers"][1]["image"]),
        (&json!(SITE), &json!(BUSYBOX))
    );
    assert!(!pod["spec"]["containers"][1].to_string().contains("TOKEN"));
    let log = || String::from_utf8(site.kubectl("logs b-0").outcome().ok()?).ok();
    eventually("the task's log", || log().filter(|log| log.contains("\nunfinished-line")));
    site.kubectl("delete taskbinding b").text();
    assert_eq!(site.pods(), [] as [Value; 0]);
}

#[test]
fn a_command_may_be_long() {
    let site = Site::new("long");
    let args = vec!["an argument of 25 letters"; 10_000];
    site.bind("b", [merged(task(0, &[], "test $# = 9999"), json!({"args": args}))], json!({})).succeeds([0]);
}

#[test]
fn an_images_working_directory_may_lie_in_tmp() {
    let site = Site::new("workdir");
    let image = image("workdir", true, json!({"WorkingDir": "/tmp/work"}));
    let tasks = (0..2).map(|id| task(id, &[], "test $PWD = /tmp/work; mkdir new"));
    site.bind("b", tasks, json!({"lanes": {"count": 1, "image": image}})).succeeds(0..2);
}
