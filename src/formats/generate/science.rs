//! Workflows shaped like three scientific applications.
//!
//! Runtimes and sizes are rounded means over the Pegasus project's synthetic workflows, varied by a quarter
//! either way. Those of a task that gathers grow with what it gathers.

use itertools::Itertools;

use super::{Graph, Range};

const MB: f64 = 1e6;

fn about(mean: f64) -> Range {
    0.75 * mean..=1.25 * mean
}

fn add(graph: &mut Graph, kind: &str, seconds: f64, megabytes: f64, inputs: &[usize]) -> usize {
    graph.task(kind, about(seconds), about(megabytes * MB), inputs)
}

pub fn montage(graph: &mut Graph, tasks: usize) -> anyhow::Result<()> {
    let images = ((tasks - 6) / 6).max(2);
    let pairs = tasks - 6 - 2 * images;
    let (per_image, per_pair) = (images as f64, pairs as f64);
    let project = |_| {
        let image = graph.input("image", about(4.2 * MB));
        add(graph, "mProjectPP", 13.5, 8.3, &[image])
    };
    let projected = (0..images).map(project).collect_vec();
    let fit = |pair: usize| {
        let neighbour = pair + 1 + pair / images % (images - 1);
        add(graph, "mDiffFit", 10.6, 0.3, &[projected[pair % images], projected[neighbour % images]])
    };
    let fits = (0..pairs).map(fit).collect_vec();
    let table = add(graph, "mConcatFit", 0.08 * per_pair, 0.0002 * per_pair, &fits);
    let model = add(graph, "mBgModel", 0.33 * per_image, 0.0001 * per_image, &[table]);
    let mut corrected =
        projected.iter().map(|image| add(graph, "mBackground", 10.7, 8.3, &[*image, model])).collect_vec();
    corrected.push(add(graph, "mImgTbl", 0.48 * per_image, 0.0004 * per_image, &corrected));
    let mosaic = add(graph, "mAdd", 0.6 * per_image, 8.7 * per_image, &corrected);
    let small = add(graph, "mShrink", 0.43 * per_image, 0.17 * per_image, &[mosaic]);
    add(graph, "mJPEG", 0.8, 0.4, &[small]);
    Ok(())
}

pub fn cybershake(graph: &mut Graph, tasks: usize) -> anyhow::Result<()> {
    let variations = (tasks - 2 - (tasks / 12).max(1)) / 2;
    let ruptures = tasks - 2 - 2 * variations;
    let tensors = graph.input("tensors", about(40_000.0 * MB));
    let extracted = (0..ruptures).map(|_| add(graph, "ExtractSGT", 152.0, 450.0, &[tensors])).collect_vec();
    let synthesise = |index| {
        let variation = graph.input("variation", about(13.0 * MB));
        add(graph, "SeismogramSynthesis", 43.0, 0.024, &[extracted[index % ruptures], variation])
    };
    let seismograms = (0..variations).map(synthesise).collect_vec();
    let peaks =
        seismograms.iter().map(|input| add(graph, "PeakValCalc", 1.1, 0.0002, &[*input])).collect_vec();
    let each = variations as f64;
    add(graph, "ZipSeis", 0.018 * each, 0.004 * each, &seismograms);
    add(graph, "ZipPSA", 0.008 * each, 0.00002 * each, &peaks);
    Ok(())
}

pub fn epigenomics(graph: &mut Graph, tasks: usize) -> anyhow::Result<()> {
    let chunks = (tasks - 4) / 4;
    let each = chunks as f64;
    let reads = graph.input("reads", about(89.0 * MB * each));
    let reference = graph.input("reference", about(1250.0 * MB));
    let mut parts = vec![add(graph, "fastqSplit", 21.0 * each, 89.0, &[reads])];
    parts.extend((1..chunks).map(|_| graph.output(about(89.0 * MB))));
    let map = |part| {
        let filtered = add(graph, "filterContams", 8.9, 44.0, &[part]);
        let converted = add(graph, "sol2sanger", 3.4, 34.0, &[filtered]);
        let packed = add(graph, "fastq2bfq", 4.8, 8.3, &[converted]);
        add(graph, "map", 3200.0, 9.0, &[packed, reference])
    };
    let mut maps = parts.into_iter().map(map).collect_vec();
    // Further merges make up the number of tasks.
    for _ in 0..=tasks % 4 {
        maps = vec![add(graph, "mapMerge", 3.4 * each, 8.8 * each, &maps)];
    }
    let index = add(graph, "maqIndex", 0.05, 0.6, &maps);
    add(graph, "pileup", 1400.0, 3.8, &[index, reference]);
    Ok(())
}
