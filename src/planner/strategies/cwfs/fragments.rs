//! Cuts a workflow into fragments: sets of tasks that exchange much data, and so run on one instance.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::clustering::Neighbours;
use crate::model::TaskId;

/// In topological order.
pub type Fragment = Vec<TaskId>;

const KMEANS_ROUNDS: usize = 100;
const ADJUSTING_ROUNDS: usize = 10;

pub struct Slicer<'a> {
    graph: Neighbours,
    /// The tasks to slice, in topological order.
    order: &'a [TaskId],
    /// Each task's place in `order`.
    position: Vec<usize>,
}

impl<'a> Slicer<'a> {
    pub fn new(graph: Neighbours, order: &'a [TaskId]) -> Self {
        let mut position = vec![0; order.iter().max().map_or(0, |last| last + 1)];
        order.iter().enumerate().for_each(|(index, &task)| position[task] = index);
        Self { graph, order, position }
    }

    /// k-means, with bytes exchanged for nearness.
    pub fn cluster(&self, mut centres: Vec<TaskId>) -> Vec<Fragment> {
        let mut clusters = Vec::new();
        for _ in 0..KMEANS_ROUNDS {
            clusters = self.gather(&centres);
            let owner = self.owners(&clusters);
            let recentre = |(cluster, &centre): (&Fragment, &TaskId)| {
                let inner = |task: TaskId| self.exchanged(task, |other| owner[other] == owner[task]);
                let members = [centre].into_iter().chain(cluster.iter().copied().sorted());
                heaviest(members.map(|task| (task, inner(task)))).unwrap_or(centre)
            };
            let moved = clusters.iter().zip(&centres).map(recentre).collect_vec();
            if moved == std::mem::replace(&mut centres, moved.clone()) {
                break;
            }
        }
        clusters
    }

    fn gather(&self, centres: &[TaskId]) -> Vec<Fragment> {
        let mut led_by = vec![None; self.position.len()];
        centres.iter().enumerate().for_each(|(cluster, &centre)| led_by[centre] = Some(cluster));
        let mut owner = vec![0; self.position.len()];
        let mut clusters = vec![Vec::new(); centres.len()];
        let mut sizes = vec![1; centres.len()];
        let mut by_size: BTreeSet<_> = sizes.iter().copied().zip(0..).collect();
        for &task in self.order {
            let cluster = led_by[task].unwrap_or_else(|| {
                let centres = self.graph.of(task).filter_map(|(other, bytes)| Some((led_by[other]?, bytes)));
                let parents =
                    self.graph.of(task).filter(|&(other, _)| self.position[other] < self.position[task]);
                let cluster = heaviest(centres)
                    .or_else(|| heaviest(totals(parents.map(|(parent, bytes)| (owner[parent], bytes)))))
                    .unwrap_or_else(|| by_size.first().map_or(0, |&(_, smallest)| smallest));
                by_size.remove(&(sizes[cluster], cluster));
                sizes[cluster] += 1;
                by_size.insert((sizes[cluster], cluster));
                cluster
            });
            owner[task] = cluster;
            clusters[cluster].push(task);
        }
        clusters
    }

    /// Splits and merges by clustering coefficient, until nothing changes.
    pub fn adjust(&self, mut fragments: Vec<Fragment>) -> Vec<Fragment> {
        fragments.sort_by_cached_key(lowest_task);
        for _ in 0..ADJUSTING_ROUNDS {
            let adjusted = self.merge(fragments.iter().flat_map(|fragment| self.split(fragment)).collect());
            if adjusted == fragments {
                break;
            }
            fragments = adjusted;
        }
        fragments
    }

    fn split(&self, fragment: &Fragment) -> Vec<Fragment> {
        let graph = &self.graph;
        // Without a triangle every coefficient is 0, and no cut qualifies.
        if graph.intra(fragment) == 0.0 {
            return vec![fragment.clone()];
        }
        let within =
            |task: TaskId| fragment.binary_search_by_key(&self.position[task], |&t| self.position[t]).is_ok();
        let severed = fragment[..fragment.len() - 1].iter().scan(0.0, |bytes, &task| {
            let earlier = |other: TaskId| self.position[other] < self.position[task];
            *bytes += self.exchanged(task, within)
                - 2.0 * self.exchanged(task, |other| within(other) && earlier(other));
            Some(*bytes)
        });
        let cuts =
            severed.zip(1..).sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cut)| fragment.split_at(cut));
        let apart = |own, other| {
            let alone = graph.intra(own);
            alone > 0.0 && graph.inter(own, other) < alone
        };
        let cut = cuts.into_iter().find(|&(a, b)| {
            let (small, large) = if a.len() < b.len() { (a, b) } else { (b, a) };
            apart(small, large) && apart(large, small)
        });
        cut.map_or_else(|| vec![fragment.clone()], |(a, b)| vec![a.to_vec(), b.to_vec()])
    }

    fn merge(&self, mut fragments: Vec<Fragment>) -> Vec<Fragment> {
        fragments.sort_by_cached_key(lowest_task);
        let owner = self.owners(&fragments);
        let intra = fragments.iter().map(|fragment| self.graph.intra(fragment)).collect_vec();
        let drawn = |own: usize, other: usize| {
            let inter = self.graph.inter(&fragments[own], &fragments[other]);
            inter > 0.0 && inter >= intra[own]
        };
        let mut partner = vec![None; fragments.len()];
        for (own, fragment) in fragments.iter().enumerate() {
            if partner[own].is_some() {
                continue;
            }
            let edges =
                fragment.iter().flat_map(|&task| self.graph.of(task)).map(|(to, bytes)| (owner[to], bytes));
            // Those before this one have already tried it.
            let free =
                totals(edges).into_iter().filter(|&(other, _)| other > own && partner[other].is_none());
            let mut nearest = free.sorted_by(|a, b| b.1.total_cmp(&a.1)).map(|(other, _)| other);
            if let Some(other) = nearest.find(|&other| drawn(own, other) && drawn(other, own)) {
                (partner[own], partner[other]) = (Some(other), Some(own));
            }
        }
        let merged = partner.into_iter().enumerate().filter_map(|(own, partner)| {
            let parts = [own].into_iter().chain(partner).map(|index| fragments[index].iter().copied());
            let tasks = parts.kmerge_by(|&a, &b| self.position[a] < self.position[b]);
            partner.is_none_or(|other| own < other).then(|| tasks.collect())
        });
        merged.collect()
    }

    /// The index of each task's fragment.
    pub fn owners(&self, fragments: &[Fragment]) -> Vec<usize> {
        let mut owner = vec![0; self.position.len()];
        for (index, fragment) in fragments.iter().enumerate() {
            fragment.iter().for_each(|&task| owner[task] = index);
        }
        owner
    }

    fn exchanged(&self, task: TaskId, counts: impl Fn(TaskId) -> bool) -> f64 {
        self.graph.of(task).filter(|&(other, _)| counts(other)).fold(0.0, |sum, (_, bytes)| sum + bytes)
    }
}

/// Halves each fragment by `load` until an instance can carry it, or it is one task.
pub fn fit(
    mut pending: Vec<Fragment>,
    load: impl Fn(TaskId) -> f64,
    can_carry: impl Fn(&[TaskId]) -> bool,
) -> Vec<Fragment> {
    let mut fitted = Vec::new();
    while let Some(mut fragment) = pending.pop() {
        if fragment.len() == 1 || can_carry(&fragment) {
            fitted.push(fragment);
            continue;
        }
        let total: f64 = fragment.iter().map(|&task| load(task)).sum();
        let imbalance = fragment[..fragment.len() - 1].iter().scan(0.0, |before, &task| {
            *before += load(task);
            Some((2.0 * *before - total).abs())
        });
        let rest = fragment.split_off(1 + imbalance.position_min_by(f64::total_cmp).unwrap_or(0));
        pending.extend([fragment, rest]);
    }
    fitted.sort_by_cached_key(lowest_task);
    fitted
}

fn lowest_task(fragment: &Fragment) -> Option<TaskId> {
    fragment.iter().copied().min()
}

fn totals(weights: impl Iterator<Item = (usize, f64)>) -> BTreeMap<usize, f64> {
    let mut totals = BTreeMap::new();
    weights.for_each(|(key, weight)| *totals.entry(key).or_default() += weight);
    totals
}

/// The first of the keys with the greatest weight.
fn heaviest(weights: impl IntoIterator<Item = (usize, f64)>) -> Option<usize> {
    weights.into_iter().min_by(|a, b| b.1.total_cmp(&a.1)).map(|(key, _)| key)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::super::clustering::tests::two_triangles;
    use super::*;

    const ALL: [TaskId; 6] = [0, 1, 2, 3, 4, 5];
    const TRIANGLES: [[TaskId; 3]; 2] = [[0, 1, 2], [3, 4, 5]];

    #[test]
    fn two_triangles_are_split_and_stay_apart_from_any_centres() {
        let slicer = Slicer::new(two_triangles(), &ALL);
        assert_eq!(slicer.adjust(vec![ALL.to_vec()]), TRIANGLES);
        assert_eq!(slicer.adjust(TRIANGLES.map(Vec::from).to_vec()), TRIANGLES);
        for centres in ALL.into_iter().combinations(2) {
            assert_eq!(slicer.adjust(slicer.cluster(centres.clone())), TRIANGLES, "{centres:?}");
        }
    }

    #[test]
    fn the_parts_of_a_lone_triangle_merge() {
        let graph = Neighbours::new(3, [(0, 1, 10.0), (0, 2, 10.0), (1, 2, 10.0)].into_iter());
        assert_eq!(Slicer::new(graph, &ALL[..3]).adjust(vec![vec![0, 1], vec![2]]), [[0, 1, 2]]);
    }

    #[test]
    fn an_overloaded_fragment_is_halved() {
        assert_eq!(fit(vec![ALL.to_vec()], |_| 20_000.0, |tasks| tasks.len() * 20_000 <= 80_000), TRIANGLES);
        assert_eq!(fit(vec![vec![0, 1]], |_| 1.0, |_| false), [[0], [1]]);
    }

    #[test]
    fn fragments_partition_the_tasks_and_only_triangles_adjust_them() {
        let order = (0..40).collect_vec();
        for seed in 0..60 {
            let (mut rng, triangles) = (Pcg64::seed_from_u64(seed), seed % 2 == 0);
            let pairs =
                order.iter().copied().array_combinations().filter(|[a, b]| triangles || a % 2 != b % 2);
            let edges = pairs.map(|[a, b]| (a, b, rng.random_range(-50.0..10.0)));
            let slicer = Slicer::new(Neighbours::new(40, edges), &order);
            let mut clusters = slicer.cluster(rand::seq::index::sample(&mut rng, 40, 4).into_vec());
            let fragments = slicer.adjust(clusters.clone());
            assert_eq!(fragments.concat().into_iter().sorted().collect_vec(), order);
            assert!(fragments.iter().all(|fragment| fragment.is_sorted()));
            clusters.sort();
            assert!(triangles || fragments == clusters);
        }
    }
}
