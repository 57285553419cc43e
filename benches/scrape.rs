//! Times a scrape of the hub with 1,000 live Workflows of 100 tenants: `cargo bench --bench scrape`.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Context;
use stowage::formats::manifests;
use stowage::hub::metrics::{Metric, Metrics, Standing};
use stowage::run::{Action, Cloud, Event, Grant, Identity, Policy, Run};

const WORKFLOWS: usize = 1000;
const TENANTS: usize = 100;
const SCRAPES: usize = 51;

/// A planned run with a deadline and a budget, which has every gauge.
fn planned_run() -> anyhow::Result<Run> {
    let sites = manifests::load(&["examples/sites"])?;
    let spec = serde_saphyr::from_str("{goal: {deadline: 1h, budget: 1}, tasks: [{name: t}]}")?;
    let identity = Identity { namespace: "default".into(), name: "w".into(), ..Identity::default() };
    let mut run =
        Run::admit(identity, spec, Cloud::new(sites.providers, sites.data_centers), Policy::default())?;
    let request = run.step(0.0, |_| Grant::default()).into_iter().find_map(|action| match action {
        Action::Plan(request) => Some(request),
        _ => None,
    });
    run.observe(0.0, Event::Planned(request.context("the run asked for no plan")?.solve()));
    run.step(0.0, |_| Grant::default());
    Ok(run)
}

fn main() -> anyhow::Result<()> {
    let (run, metrics) = (planned_run()?, Metrics::new()?);
    for number in 0..WORKFLOWS {
        let (tenant, mut standing) =
            (format!("tenant-{}", number % TENANTS), Standing::of(&run, &run.usage()));
        for site in &run.problem().sites {
            let cost = |kind| (Metric::Cost.of(&[&tenant, &site.name, &site.provider, kind]), 0.123_456_789);
            metrics.count(&BTreeMap::new(), ["compute", "transfer", "storage"].map(cost).into());
        }
        (standing.identity.namespace, standing.identity.name) = (tenant, format!("workflow-{number}"));
        metrics.show(standing);
    }
    metrics.start_exporting(Vec::new);

    let mut text = String::new();
    let mut times = [(); SCRAPES].map(|()| {
        let began = Instant::now();
        text = metrics.text(1000);
        began.elapsed()
    });
    times.sort();
    let series = text.lines().filter(|line| !line.starts_with('#')).count();
    println!("{series} series in {} KiB", text.len() >> 10);
    println!(
        "fastest {:.1?}, median {:.1?}, slowest {:.1?}",
        times[0],
        times[SCRAPES / 2],
        times[SCRAPES - 1]
    );
    Ok(())
}
