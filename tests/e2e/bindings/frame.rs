//! What the agent does for every batch, seen through DatasetReplicas: probes, finalizers and bad specs.

use serde_json::{Value, json};
use stowage::api::{API_VERSION, Report};

use super::{SITE, Site};
use crate::harness::{eventually, kubectl};

impl Site {
    /// A probe, or a batch of one dataset whose URL is the tenant's object `in`.
    fn replica(&self, name: &str, role: &str, secret: &str) {
        let storage =
            &kubectl("hub", &format!("get datacenter {SITE} --output json")).json()["spec"]["storage"];
        let store = json!({"url": storage["url"], "endpoint": storage["endpoint"], "secret": secret});
        let tenant = &self.0.namespace;
        let url = format!("{}/{tenant}/in", storage["url"].as_str().unwrap());
        // A probe sets how its DataCenter's store is reached, so it must not speak for a real one.
        let center = if role == "Probe" { format!("{tenant}-{name}") } else { SITE.into() };
        let run = json!({"uid": tenant, "namespace": tenant, "workflow": "w", "dataCenter": center, "store": store});
        let datasets = Vec::from_iter((role != "Probe").then(|| json!({"id": 0, "name": "in", "url": url})));
        let spec = json!({"run": run, "role": role, "datasets": datasets});
        let manifest = json!({"apiVersion": API_VERSION, "kind": "DatasetReplica", "metadata": {"name": name}, "spec": spec});
        self.kubectl("create --filename -").stdin(manifest.to_string()).text();
    }

    #[track_caller]
    fn await_replica(&self, name: &str, condition: impl Fn(&Report) -> bool) -> Report {
        eventually(name, || {
            let status =
                self.kubectl(&format!("get datasetreplica {name} --output json")).json()["status"].take();
            serde_json::from_value(status).ok().filter(&condition)
        })
    }

    fn order_replica(&self, name: &str, orders: Value) {
        let patch = json!({"spec": {"orders": orders}}).to_string();
        self.kubectl(&format!("patch datasetreplica {name} --type merge --patch")).arg(patch).text();
    }
}

#[test]
fn a_probe_beats_names_what_is_wrong_and_follows_an_edit() {
    let site = Site::new("probe");
    site.replica("good", "Probe", "storage");
    site.replica("bad", "Probe", "absent");
    let good = site.await_replica("good", |report| report.sequence >= 2);
    assert!(good.obstacle.is_none() && good.agent_version.is_some());
    assert!(site.await_replica("bad", |_| true).obstacle.unwrap().contains("no Secret absent"));
    site.kubectl(
        r#"patch datasetreplica bad --type merge --patch {"spec":{"run":{"store":{"secret":"storage"}}}}"#,
    )
    .text();
    assert_eq!(site.await_replica("bad", |report| report.observed_generation == 2).obstacle, None);
}

#[test]
fn a_deleted_batch_takes_its_own_data_and_the_last_takes_the_runs() {
    let site = Site::new("wipe");
    site.0.put(SITE, "in", "kept");
    site.replica("source", "Source", "storage");
    site.replica("offer", "Offer", "storage");
    site.await_replica("offer", |report| report.settled && report.offer.is_some());
    let count = |part: &str| site.0.objects(SITE).iter().filter(|path| path.contains(part)).count();
    assert_eq!(count("/data/"), 1);

    site.kubectl("delete datasetreplica offer").text();
    assert!(count("/data/") == 0 && count("/journal/") > 0);
    site.kubectl("delete datasetreplica source").text();
    assert_eq!(site.0.objects(SITE), ["in"]);
}

#[test]
fn a_batch_that_cannot_be_read_says_so_and_stalls_no_other() {
    let site = Site::new("malformed");
    site.0.put(SITE, "in", "four");
    site.replica("first", "Source", "storage");
    let before = site.await_replica("first", |report| report.settled);
    site.order_replica("first", json!({"serial": 1, "held": "9-1"}));
    let refused = site
        .await_replica("first", |report| report.obstacle.as_ref().is_some_and(|text| text.contains("9-1")));
    assert_eq!((refused.done, refused.usage.stored_bytes), (before.done, 4));

    site.replica("second", "Source", "storage");
    site.await_replica("second", |report| report.settled);
    site.order_replica("first", json!({"serial": 2, "held": "", "released": "0"}));
    let mended = site.await_replica("first", |report| report.settled && report.observed_generation == 3);
    assert_eq!((mended.obstacle, mended.usage.stored_bytes), (None, 0));
    assert!(mended.sequence > before.sequence && mended.usage.byte_seconds > before.usage.byte_seconds);
}
