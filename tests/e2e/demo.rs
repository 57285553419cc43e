//! The examples, as the README runs them.

use crate::harness::{Cmd, Tenant};

#[test]
fn variants_called_across_clusters_equal_those_of_one_machine_and_prometheus_has_the_cost() {
    let tenant = Tenant::new("demo");
    // The script fails if the calls differ from those of the same commands on this machine.
    Cmd::new("examples/variant-calling/demo.sh").arg(&tenant.namespace).text();

    let variants = String::from_utf8(tenant.get("us-east", "lambda/variants.vcf")).unwrap();
    assert!(variants.contains("FORMAT\teast\teu\twest\n"), "a site's reads are missing:\n{variants}");
    assert!(variants.lines().filter(|line| !line.starts_with('#')).count() > 50, "{variants}");

    // Pinned reads are aligned in us-west, and the reads of the EU there.
    let sites = tenant.sites_with_pods();
    assert!(sites.contains(&"us-west") && sites.contains(&"eu-central"), "{sites:?}");

    let cost = tenant.run("variant-calling").succeeded().cost.unwrap();
    assert!(cost.compute > 0.0 && cost.transfer > 0.0, "{cost:?}");
    tenant.await_cost_metric(cost.total);
}

#[test]
fn hello_runs_with_no_set_up_and_says_where_its_result_is() {
    let tenant = Tenant::new("hello");
    tenant.kubectl("apply --filename examples/hello.yaml").text();
    let status = tenant.run("hello").succeeded();
    tenant.kubectl("wait --for condition=Succeeded swf/hello --timeout 0s").text();

    let [result] = &status.results[..] else { panic!("{status:#?}") };
    let (_, path) = result.url.split_once(&format!("/{}/", tenant.namespace)).unwrap();
    assert_eq!(tenant.get(&result.data_center, path), b"hello\n");
}
