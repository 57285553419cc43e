//! Damaged copies of every kind of input are read or refused, and nothing panics. `MUTANTS` sets how many of each.

use std::panic::catch_unwind;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use stowage::api::{Duration, IdSet, List, Pattern, Quantity};
use stowage::formats::{import, lines, manifests};
use stowage::model::{check_workflow, expand};

use crate::authoring::written;

const PIECES: [&str; 28] = [
    "{{",
    "}}",
    "{",
    "}",
    "[",
    "]",
    "\"",
    "'",
    ",",
    ";",
    ":",
    "\n",
    "\r",
    "\t",
    " ",
    "/",
    "*",
    "..",
    "-",
    "é",
    "\u{feff}",
    "\0",
    "0",
    "-1",
    "1e999",
    "18446744073709551616",
    "&a",
    "<",
];

/// Up to three times, a few characters give way to nothing, to an awkward piece, or to others of the text.
fn mutant(text: &str, rng: &mut Pcg64) -> String {
    let mut text = text.to_owned();
    for _ in 0..rng.random_range(1..=3) {
        let mut span = || {
            let start = rng.random_range(0..=text.len());
            text.floor_char_boundary(start)..text.floor_char_boundary(start + rng.random_range(0..8))
        };
        let (lost, other) = (span(), text[span()].to_owned());
        let piece = *PIECES.choose(rng).unwrap();
        text.replace_range(lost, ["", piece, piece, &other].choose(rng).unwrap());
    }
    text
}

/// `read` says whether it accepted the text. Both answers must occur, or the mutants tell nothing.
fn fuzz(samples: &[&str], read: fn(&str) -> bool) {
    let count = std::env::var("MUTANTS").map_or(500, |count| count.parse().unwrap());
    let mut rng = Pcg64::seed_from_u64(0);
    for sample in samples {
        assert!(read(sample), "{sample}");
        let survives = |text: String| catch_unwind(|| read(&text)).unwrap_or_else(|_| panic!("on {text:?}"));
        let accepted = (0..count).filter(|_| survives(mutant(sample, &mut rng))).count();
        assert!(0 < accepted && accepted < count, "{accepted} of {count} mutants of {sample}");
    }
}

#[test]
fn manifests() {
    let samples =
        [include_str!("../../examples/shards.yaml"), include_str!("../../examples/log-counts/workflow.yaml")];
    fuzz(&samples, |text| {
        lines::find(text, "Workflow", "shards", "spec.tasks[\"rank\"].inputs");
        let Some(workflow) = manifests::parse(text).ok().and_then(|mut all| all.workflows.pop()) else {
            return false;
        };
        expand(workflow.spec, "w").and_then(|spec| check_workflow(&spec, "w")).is_ok()
    });
}

#[test]
fn sheets() {
    fuzz(
        &["id,path\na,\"x,\ny\"\nb,z\n", "sep=;\r\nid; path\r\né; x\r\n", "id\tpath\na\tx\n\nb\ty"],
        |text| {
            let mut spec = written("tasks: [{name: t, forEach: [s], args: ['{{s.path}}']}]");
            spec.lists.insert("s".into(), List { sheet: Some(text.into()), ..List::default() });
            expand(spec, "w").is_ok()
        },
    );
}

#[test]
fn imports() {
    let read = |text: &str| import::import(text).is_ok();
    fuzz(&crate::import::SAMPLES, read);
    fuzz(&[include_str!("pipeline.argo.yaml")], read);
}

#[test]
fn scalars() {
    fuzz(&["1d2h30m0.25s"], |text| text.parse::<Duration>().is_ok());
    fuzz(&["1024.5GiB"], |text| text.parse::<Quantity>().is_ok());
    fuzz(&["0-9,12,40-44"], |text| text.parse::<IdSet>().is_ok());
    fuzz(&["reads/é/*_1.fq"], |text| text.parse::<Pattern>().map(|it| it.items(["é/é_1.fq/x", ""])).is_ok());
}
