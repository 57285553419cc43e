//! Shares the sandbox among tests. Those that keep to their namespaces go first, a few at a time, and then those
//! that disturb it go alone. `make` starts all tests at once, so that none of the former is left to the end.

use std::sync::{Condvar, Mutex};

/// Tests mostly wait, so this is more than a small machine has cores.
const AT_ONCE: usize = 5;

struct Queue {
    running: usize,
    alone: bool,
    waiting_to_share: usize,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { running: 0, alone: false, waiting_to_share: 0 });
static ENDED: Condvar = Condvar::new();

pub struct Turn(());

impl Turn {
    pub fn shared() -> Self {
        let mut queue = QUEUE.lock().unwrap();
        queue.waiting_to_share += 1;
        queue = ENDED.wait_while(queue, |queue| queue.alone || queue.running == AT_ONCE).unwrap();
        queue.waiting_to_share -= 1;
        queue.running += 1;
        Self(())
    }

    pub fn alone() -> Self {
        let is_busy = |queue: &mut Queue| queue.running + queue.waiting_to_share > 0;
        let mut queue = ENDED.wait_while(QUEUE.lock().unwrap(), is_busy).unwrap();
        (queue.running, queue.alone) = (1, true);
        Self(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut queue = QUEUE.lock().unwrap();
        (queue.running, queue.alone) = (queue.running - 1, false);
        ENDED.notify_all();
    }
}
