use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::api::Mount;

/// Task `n` writes dataset `n`, and reads those in `reads[n]`.
fn schedule(reads: &[Vec<Id>]) -> Schedule {
    let mount = |id: Id| Mount { id, name: id.to_string() };
    let task = |(id, reads): (Id, &Vec<Id>)| BoundTask {
        id,
        rank: id as u32,
        command: vec!["true".into()],
        inputs: reads.iter().copied().map(mount).collect(),
        outputs: vec![mount(id)],
        ..BoundTask::default()
    };
    Schedule::new((0..).zip(reads).map(task).collect(), false, 0)
}

fn waiting(schedule: &Schedule, queue: Queue) -> Vec<Index> {
    schedule.graph.waiting(queue).map(|(_, task)| task).collect()
}

fn start(schedule: &mut Schedule, task: Index, pod: PodNumber) -> Ticket {
    let ticket = schedule.assign(task, pod).ticket;
    schedule.started(ticket, 0);
    schedule.attempts.get_mut(&ticket).unwrap().phase = Phase::Kept;
    ticket
}

fn store(schedule: &mut Schedule, task: Index) {
    products(&schedule.specs[task].clone()).for_each(|key| schedule.set_stored(key, true));
}

#[test]
fn a_successor_goes_only_to_the_pod_that_makes_all_that_it_lacks() {
    let mut schedule = schedule(&[vec![], vec![], vec![0], vec![0, 1]]);
    start(&mut schedule, 0, 7);
    let second = start(&mut schedule, 1, 8);
    assert_eq!((waiting(&schedule, Queue::Behind(7)), waiting(&schedule, Queue::Shared)), (vec![2], vec![]));
    schedule.committing(second);
    store(&mut schedule, 1);
    assert_eq!(waiting(&schedule, Queue::Behind(7)), [2, 3]);
}

#[test]
fn a_held_task_is_recalled_and_blocks_no_other() {
    let mut schedule = schedule(&[vec![], vec![], vec![]]);
    let ticket = schedule.assign(0, 0).ticket;
    schedule.obey(&Orders { held: [0, 1].into_iter().collect(), ..Orders::default() });
    assert!(matches!(schedule.outbox[..], [(0, ToStager::Recall(recalled))] if recalled == ticket));
    schedule.cancel(ticket);
    assert_eq!(waiting(&schedule, Queue::Shared), [2]);
    schedule.obey(&Orders::default());
    assert_eq!(waiting(&schedule, Queue::Shared), [0, 1, 2]);
}

#[test]
fn a_dataset_is_unneeded_once_its_last_reader_has_ended() {
    let mut schedule = schedule(&[vec![], vec![0], vec![0]]);
    schedule.concede(0);
    schedule.concede(1);
    assert_eq!(schedule.unneeded, [1]);
    schedule.obey(&Orders { revoked: [2].into_iter().collect(), ..Orders::default() });
    assert_eq!((&schedule.unneeded[..], schedule.remaining), (&[1, 0, 2][..], 0));
}

#[test]
fn faults_and_failures_have_limits_of_their_own() {
    let mut task = Task::default();
    assert!((0..MOST_FAULTS).all(|_| task.count(FailureReason::Infrastructure, 1)));
    assert!(task.count(FailureReason::OutOfMemory, 1) && task.is_solo());
    assert!(!task.count(FailureReason::Error, 1));
    assert!(!task.count(FailureReason::Infrastructure, 1));
}

/// Attempts are dropped, fail and lose to backups at random. Each remembers whose outputs it read.
#[test]
fn nothing_commits_that_read_an_output_that_did_not() {
    const BACKUP: Ticket = 0;
    let mut local_reads = 0;
    for seed in 0..300 {
        let random = &mut rand_pcg::Pcg32::seed_from_u64(seed);
        let reads: Vec<Vec<Id>> =
            (0..12).map(|id| (0..id).filter(|_| random.random_bool(0.25)).collect()).collect();
        let mut schedule = schedule(&reads);
        let mut winners = BTreeMap::<Id, Ticket>::new();
        let mut read = BTreeMap::<Ticket, Vec<(Id, Ticket)>>::new();
        let mut now = Instant::now();
        for _ in 0..3000 {
            now += LONGEST_PAUSE;
            schedule.wake(now);
            let pod = random.random_range(0..2);
            let picked =
                schedule.attempts.iter().map(|(&ticket, a)| (ticket, a.task, a.phase)).choose(random);
            match (random.random_range(0..20), picked) {
                (0, Some((ticket, ..))) => schedule.cancel(ticket),
                (1, Some((ticket, task, Phase::Kept))) => {
                    schedule.failing(ticket);
                    schedule.failed(task, Some(ticket), true, now);
                }
                (2, Some((_, task, Phase::Kept))) => {
                    winners.insert(task as Id, BACKUP);
                    store(&mut schedule, task);
                    schedule.concede(task);
                }
                (3..6, Some((ticket, task, _))) if schedule.may_commit(ticket) => {
                    assert!(
                        read[&ticket].iter().all(|(id, from)| winners.get(id) == Some(from)),
                        "seed {seed}"
                    );
                    assert_eq!(winners.insert(task as Id, ticket), None, "seed {seed}");
                    schedule.committing(ticket);
                }
                (6..9, Some((ticket, task, Phase::Recording))) => {
                    store(&mut schedule, task);
                    schedule.committed(ticket);
                }
                _ => {
                    let queues = [Queue::Behind(pod), Queue::Shared];
                    let Some(&task) = queues.map(|queue| waiting(&schedule, queue)).concat().first() else {
                        continue;
                    };
                    let from = |&id: &Id| match schedule.graph.source(Key::Dataset(id)) {
                        Source::Pod(_, ticket) => (id, ticket),
                        _ => (id, winners[&id]),
                    };
                    let inputs = reads[task].iter().map(from).collect();
                    local_reads += schedule.graph.follows(task).len();
                    read.insert(start(&mut schedule, task, pod), inputs);
                }
            }
            if schedule.remaining == 0 {
                break;
            }
        }
        assert_eq!((schedule.remaining, schedule.attempts.len(), winners.len()), (0, 0, 12), "seed {seed}");
    }
    assert!(local_reads > 1000);
}
