//! Data layout by task assignment and replicas, of Shang and Liu, and its particle swarm baseline.
//!
//! Both group the tasks in the same way, and differ in the home that each dataset gets. The builder then
//! lets one copy serve all of a site's readers, so the paper's replicas show only in the room that they
//! deny to later homes.

mod data;
mod tasks;

use itertools::Itertools;

use self::data::{Item, Space};
use self::tasks::TaskLayout;
use super::parameters::{OWN_PULL, SWARM_PULL, iterations, population, share};
use super::search::swarm::{self, Motion};
use super::search::{Gene, Search};
use super::{Parameter, Settings, Strategy};
use crate::model::{Plan, SiteId};
use crate::planner::slots::{Board, Gaps, Slots};
use crate::planner::{Context, Refusal};

pub const TWO_STAGE: Strategy = Strategy {
    name: "two-stage",
    aliases: &[],
    summary: "Groups tasks by shared bytes, then places initial and generated data beside their first readers",
    parameters: &[],
    plan: |cx, settings| plan(cx, settings, two_stage),
};

pub const PSO: Strategy = Strategy {
    name: "pso",
    aliases: &[],
    summary: "Groups tasks as two-stage does, and a particle swarm gives each dataset a home",
    parameters: &[POPULATION, ITERATIONS, FIRST_INERTIA, LAST_INERTIA, OWN_PULL, SWARM_PULL],
    plan: |cx, settings| plan(cx, settings, pso),
};

const POPULATION: Parameter = population(50.0);
const ITERATIONS: Parameter = iterations(100.0);
const FIRST_INERTIA: Parameter =
    share("inertia", 0.9, "The share of its velocity that a particle keeps at first");
const LAST_INERTIA: Parameter = share("lastInertia", 0.4, "The share that it keeps in the last round");

/// Where one dataset is kept.
struct Placement {
    home: SiteId,
    replicas: Vec<SiteId>,
}

type Placer = fn(&Context, &Settings, &[Item]) -> Vec<Placement>;

fn plan(cx: &Context, settings: &Settings, place: Placer) -> Result<Plan, Refusal> {
    let (layout, slots) = (TaskLayout::new(cx), Slots::new(cx));
    let items = data::items(cx, &layout);
    let mut board = Board::new(&slots, Gaps::Skip);
    for (item, placement) in items.iter().zip(place(cx, settings, &items)) {
        board.set_home(item.dataset, item.lies_at.is_empty().then_some(placement.home));
    }
    for &task in &layout.order {
        let best = board.best_at(task, Some(layout.sites[task])).unwrap_or_else(|| board.best(task));
        board.place(task, best.slot);
    }
    board.finish()
}

/// The paper's own Cost of the initial datasets and of the generated ones, under `two-stage` or `pso`.
/// Users are only ever shown the price of a plan; this is for comparison with the published figures.
pub fn published_cost(cx: &Context, settings: &Settings) -> [f64; 2] {
    let items = data::items(cx, &TaskLayout::new(cx));
    let place: Placer = if settings.strategy.name == PSO.name { pso } else { two_stage };
    let mut stages = [0.0; 2];
    for (item, placement) in items.iter().zip(place(cx, settings, &items)) {
        stages[usize::from(item.written_at.is_some())] += item.cost(cx, placement.home, &placement.replicas);
    }
    stages
}

fn two_stage(cx: &Context, _: &Settings, items: &[Item]) -> Vec<Placement> {
    let mut space = Space::new(cx);
    let (initial, generated) = items.split_at(items.partition_point(|item| item.written_at.is_none()));
    // All the initial data has homes before any gets a replica. Generated data gets both as it appears.
    let batches = [initial].into_iter().chain(generated.chunks(1)).flat_map(|batch| {
        let homes = batch.iter().map(|item| find_home(cx, item, &mut space)).collect_vec();
        let place = |(item, home)| Placement { home, replicas: replicate(cx, item, home, &mut space) };
        batch.iter().zip(homes).map(place).collect_vec()
    });
    batches.collect()
}

/// The site of the first reader that has room, or else the producer's, or else the one with most room.
fn find_home(cx: &Context, item: &Item, space: &mut Space) -> SiteId {
    space.advance_to(item.life.0);
    let (allowed, bytes) = (item.homes(cx), item.home_bytes(cx));
    let mut wanted = item.demands.iter().map(|demand| demand.site).chain(item.written_at);
    let roomiest = || allowed.iter().copied().min_by(|&a, &b| space.free[b].total_cmp(&space.free[a]));
    let home = wanted.find(|site| allowed.contains(site) && bytes <= space.free[*site]).or_else(roomiest);
    let home = home.unwrap_or_default();
    space.take(home, bytes, item.life.1);
    home
}

/// The sites with room in which a replica saves more transfer than it costs to store.
fn replicate(cx: &Context, item: &Item, home: SiteId, space: &mut Space) -> Vec<SiteId> {
    let mut replicas = Vec::new();
    for demand in item.demands.iter().filter(|demand| demand.site != home) {
        let saving = (demand.readers - 1) as f64 * item.transfer(cx, home, demand.site);
        if saving > item.storage(cx, demand) && item.bytes <= space.free[demand.site] {
            space.take(demand.site, item.bytes, demand.span.1);
            replicas.push(demand.site);
        }
    }
    replicas
}

fn pso(cx: &Context, settings: &Settings, items: &[Item]) -> Vec<Placement> {
    let priced =
        |item: &Item| item.homes(cx).into_iter().map(|home| (home, item.cost(cx, home, &[]))).collect_vec();
    let options = items.iter().map(priced).collect_vec();
    let fitness = |genes: &[Gene]| {
        let (mut space, mut least_free, mut cost) = (Space::new(cx), vec![0.0; cx.capacities.len()], 0.0);
        for (item, options, &gene) in itertools::izip!(items, &options, genes) {
            let (home, price) = options[gene as usize];
            space.advance_to(item.life.0);
            space.take(home, item.home_bytes(cx), item.life.1);
            least_free[home] = space.free[home].min(least_free[home]);
            cost += price;
        }
        [0.0, 0.0, -least_free.iter().sum::<f64>(), cost]
    };
    let [first, last, own_pull, swarm_pull] =
        [FIRST_INERTIA, LAST_INERTIA, OWN_PULL, SWARM_PULL].map(|p| settings.get(&p));
    let motion = Motion { inertia: (first, last), own_pull, swarm_pull };
    let mut search = Search::new(options.iter().map(Vec::len), settings);
    let best =
        swarm::fly(&mut search, settings.count(&POPULATION), settings.count(&ITERATIONS), motion, &fitness);
    let homes = options.iter().zip(best.genes).map(|(options, gene)| options[gene as usize].0);
    homes.map(|home| Placement { home, replicas: Vec::new() }).collect()
}

#[cfg(test)]
mod tests {
    use super::super::examples::{self, assert_near};
    use super::*;
    use crate::formats::generate::Shape;
    use crate::model::{GIB, Origin, Problem};
    use crate::planner::{Options, Start};

    /// Gives `check` each dataset with its placement by `two-stage`.
    fn placed<T>(problem: &Problem, check: impl Fn(&Context, &Item, Placement) -> T) -> Vec<T> {
        let (start, options) = (Start::default(), Options::default());
        let cx = Context::new(problem, &start).unwrap();
        let items = data::items(&cx, &TaskLayout::new(&cx));
        let placements = two_stage(&cx, &Settings { strategy: &TWO_STAGE, options: &options }, &items);
        let pairs = items.iter().zip(placements).sorted_by_key(|(item, _)| item.dataset);
        pairs.map(|(item, placement)| check(&cx, item, placement)).collect()
    }

    fn stage_costs(strategy: &'static Strategy, seed: u64) -> [f64; 2] {
        let (problem, start, options) =
            (examples::data_layout(), Start::default(), Options { seed, ..Options::default() });
        published_cost(&Context::new(&problem, &start).unwrap(), &Settings { strategy, options: &options })
    }

    #[test]
    fn the_papers_example_gives_its_homes_replica_and_cost() {
        let problem = examples::data_layout();
        let homes = placed(&problem, |_, _, placement| placement.home + 1);
        assert_eq!(homes, [1, 1, 1, 1, 1, 2, 1, 2, 3, 2, 2, 2, 2, 3, 2, 1, 2, 3, 3, 3, 2, 2, 2, 3, 3]);
        let replicas = placed(&problem, |_, item, at| {
            at.replicas.iter().map(|site| (item.dataset + 1, site + 1)).collect_vec()
        });
        assert_eq!(replicas.concat(), [(17, 3)]);
        let [initial, generated] = stage_costs(&TWO_STAGE, 0);
        assert_near([initial, generated, initial + generated], [17.25, 24.40, 41.65]);
    }

    #[test]
    fn the_plan_makes_the_papers_transfers() {
        let options = Options { strategy: TWO_STAGE.name.into(), ..Options::default() };
        let plan = crate::planner::plan(&examples::data_layout(), &Start::default(), &options).unwrap();
        let copies = plan.replicas.iter().filter_map(|replica| match replica.origin {
            Origin::Copy(from) => Some(format!("d{}:{}>{}", replica.dataset + 1, from + 1, replica.site + 1)),
            _ => None,
        });
        let published = "d2:1>3 d5:1>3 d7:1>2 d11:2>3 d12:2>3 d15:2>3 \
                         d17:1>2 d17:2>3 d18:1>3 d18:3>2 d19:2>3 d21:3>2 d22:3>2 d24:2>3";
        assert_eq!(copies.sorted().collect_vec(), published.split(' ').sorted().collect_vec());
    }

    #[test]
    fn without_replicas_the_same_homes_cost_more_and_the_best_homes_less() {
        let problem = examples::data_layout();
        let same = placed(&problem, |cx, item, placement| item.cost(cx, placement.home, &[]));
        let best = placed(&problem, |cx, item, _| {
            item.homes(cx).into_iter().map(|home| item.cost(cx, home, &[])).fold(f64::INFINITY, f64::min)
        });
        assert_near([same.iter().sum(), best.iter().sum()], [42.25, 35.50]);
        let found = (0..10).map(|seed| stage_costs(&PSO, seed).iter().sum::<f64>());
        assert_near([found.fold(f64::INFINITY, f64::min)], [35.50]);
    }

    #[test]
    fn replicas_never_raise_the_cost() {
        let savings = placed(&examples::generated(Shape::Random, 100, 0), |cx, item, placement| {
            item.cost(cx, placement.home, &[]) - item.cost(cx, placement.home, &placement.replicas)
        });
        assert!(savings.iter().all(|&saving| saving >= 0.0) && savings.iter().any(|&saving| saving > 0.0));
    }

    #[test]
    fn a_full_site_passes_a_home_to_the_next_reader() {
        let mut problem = examples::data_layout();
        problem.sites[1].capacity = Some((75.0 * GIB) as u64);
        let homes = placed(&problem, |_, _, placement| placement.home + 1);
        // Its initial data takes 74 GiB of dc2, so d17, which t4 reads there first, goes on to t5.
        assert_eq!((homes[12], homes[14], homes[16]), (2, 2, 3));
    }
}
