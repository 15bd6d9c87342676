//! One queue a user. Work starts when it is first in the queue of each of its users.
//!
//! Work joins all of its queues at once, so their orders agree and nothing waits in a circle.

use foldhash::HashMap;
use kupon_domain::Id;
use std::collections::VecDeque;

pub(super) struct UserQueues<W> {
    queues: HashMap<Id, VecDeque<u64>>,
    /// Work that has not started, with the number of queues in which it is not yet first.
    waiting: HashMap<u64, (W, usize)>,
    tickets_issued: u64,
}

impl<W> UserQueues<W> {
    pub fn new() -> Self {
        Self { queues: HashMap::default(), waiting: HashMap::default(), tickets_issued: 0 }
    }

    pub fn length(&self, user: &Id) -> usize {
        self.queues.get(user).map_or(0, VecDeque::len)
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// Gives the work back if it may start at once.
    pub fn enter(&mut self, users: &[Id], work: W) -> Option<W> {
        self.tickets_issued += 1;
        let mut blocked_in = 0;
        for user in users {
            let queue = self.queues.entry(user.clone()).or_default();
            blocked_in += usize::from(!queue.is_empty());
            queue.push_back(self.tickets_issued);
        }
        if blocked_in == 0 {
            return Some(work);
        }
        self.waiting.insert(self.tickets_issued, (work, blocked_in));
        None
    }

    /// Ends the work that is first for `users`, and returns what may start now.
    pub fn leave(&mut self, users: &[Id]) -> Vec<W> {
        let mut ready = Vec::new();
        for user in users {
            let queue = self.queues.get_mut(user).expect("running work is in its users' queues");
            queue.pop_front();
            let Some(&next) = queue.front() else {
                self.queues.remove(user);
                continue;
            };
            let (_, blocked_in) = self.waiting.get_mut(&next).expect("work that is not first is waiting");
            *blocked_in -= 1;
            if *blocked_in == 0 {
                ready.extend(self.waiting.remove(&next).map(|(work, _)| work));
            }
        }
        ready
    }
}
