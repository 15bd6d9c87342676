//! Decides where shards should be, moving as few as it can.

use crate::records::{Plan, ShardId};
use std::cmp::Reverse;

/// Measured loads are noisy: nodes within this percentage of a node's mean load count as even.
const TOLERANCE_PERCENT: u64 = 10;

impl Plan {
    pub fn target(&self, shard: ShardId) -> Option<&str> {
        self.nodes.get(usize::from(*self.targets.get(shard.index())?)).map(String::as_str)
    }

    /// Rehomes the shards of nodes that are gone, and gives each new node its share by count.
    /// Shards never move between nodes that stay, so an operator's choices survive.
    pub fn for_nodes(&self, nodes: Vec<String>) -> Self {
        if nodes == self.nodes || nodes.is_empty() {
            return self.clone();
        }
        let mut held: Vec<Vec<usize>> = vec![Vec::new(); nodes.len()];
        let mut orphans = Vec::new();
        for shard in 0..self.targets.len() {
            let target = self.target(ShardId(shard as u16));
            nodes
                .iter()
                .position(|node| Some(node.as_str()) == target)
                .map_or(&mut orphans, |node| &mut held[node])
                .push(shard);
        }
        for shard in orphans {
            held.iter_mut().min_by_key(|shards| shards.len()).into_iter().for_each(|shards| shards.push(shard));
        }
        let newcomers = || (0..nodes.len()).filter(|&node| !self.nodes.contains(&nodes[node]));
        while let Some(taker) = newcomers().min_by_key(|&node| held[node].len()) {
            let giver = (0..nodes.len()).max_by_key(|&node| held[node].len()).unwrap_or(taker);
            if held[giver].len() <= held[taker].len() + 1 {
                break;
            }
            let shard = held[giver].pop();
            held[taker].extend(shard);
        }
        let mut targets = self.targets.clone();
        for (shards, node) in held.iter().zip(0..) {
            shards.iter().for_each(|&shard| targets[shard] = node);
        }
        Self { nodes, targets }
    }

    /// Evens out `loads`, given by shard. An idle shard still weighs something, since it holds users.
    pub fn rebalanced(&self, loads: &[u64]) -> Self {
        let total: u64 = loads.iter().sum();
        let weight = |shard: usize| loads[shard] + (total / loads.len() as u64 / 4).max(1);
        let tolerance = total * TOLERANCE_PERCENT / 100 / self.nodes.len().max(1) as u64;
        let mut carried = vec![0; self.nodes.len()];
        self.targets.iter().enumerate().for_each(|(shard, &node)| carried[usize::from(node)] += weight(shard));
        let (mut plan, mean) = (self.clone(), carried.iter().sum::<u64>() / carried.len().max(1) as u64);
        // Only nodes that start above the mean give, so no node both takes and gives.
        let mut movable: Vec<_> =
            (0..loads.len()).filter(|&shard| carried[usize::from(self.targets[shard])] > mean).collect();
        while let Some(lightest) = (0..carried.len()).min_by_key(|&node| carried[node]) {
            let gains = movable.iter().filter_map(|&shard| {
                let gap = carried[usize::from(plan.targets[shard])] - carried[lightest];
                // In proportion to how much the move lowers the sum of squared node weights.
                (gap > tolerance + weight(shard)).then(|| (weight(shard) * (gap - weight(shard)), Reverse(shard)))
            });
            let Some((_, Reverse(shard))) = gains.max() else { break };
            carried[usize::from(plan.targets[shard])] -= weight(shard);
            carried[lightest] += weight(shard);
            plan.targets[shard] = lightest as u16;
            movable.retain(|&other| other != shard);
        }
        plan
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn names(nodes: impl IntoIterator<Item = u8>) -> Vec<String> {
        nodes.into_iter().map(|node| format!("n{node}")).collect()
    }

    fn even(nodes: Vec<String>) -> Plan {
        Plan { nodes: Vec::new(), targets: vec![0; 64] }.for_nodes(nodes)
    }

    fn moves<'a>(from: &'a Plan, to: &'a Plan) -> Vec<(&'a str, &'a str)> {
        let ends = (0..64).map(|shard| (from.target(ShardId(shard)).unwrap(), to.target(ShardId(shard)).unwrap()));
        ends.filter(|(from, to)| from != to).collect()
    }

    fn spread(plan: &Plan, loads: &[u64]) -> u64 {
        let carried =
            |node| (0..64).filter(|&shard| plan.targets[shard] == node).map(|shard| loads[shard]).sum::<u64>();
        let carried = (0..plan.nodes.len() as u16).map(carried);
        carried.clone().max().unwrap() - carried.min().unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_change_of_members_evens_counts_and_moves_only_what_it_must(
            before in prop::collection::btree_set(0..9u8, 1..8),
            after in prop::collection::btree_set(0..9u8, 1..8),
        ) {
            let old = even(names(before));
            let new = old.for_nodes(names(after));
            prop_assert!(spread(&new, &[1; 64]) <= 1);
            for (from, to) in moves(&old, &new) {
                prop_assert!(!new.nodes.contains(&from.to_owned()) || !old.nodes.contains(&to.to_owned()));
            }
        }

        #[test]
        fn a_rebalance_evens_out_a_hot_node(loads in prop::collection::vec(50..150u64, 64), nodes in 2..5u8) {
            let old = even(names(0..nodes));
            let loads: Vec<_> = loads.iter().zip(&old.targets).map(|(load, &node)| if node == 0 { load * 5 } else { *load }).collect();
            let new = old.rebalanced(&loads);
            prop_assert!(spread(&new, &loads) * 3 < spread(&old, &loads));
            prop_assert!(moves(&old, &new).iter().all(|(from, _)| *from == "n0"));
        }
    }

    #[test]
    fn an_idle_cluster_is_evened_by_count_in_the_fewest_moves() {
        let mut lopsided = even(names(0..2));
        assert_eq!(lopsided.rebalanced(&[0; 64]), lopsided);
        lopsided.targets[..6].fill(0);
        assert_eq!(moves(&lopsided, &lopsided.rebalanced(&[0; 64])).len(), 3);
    }
}
