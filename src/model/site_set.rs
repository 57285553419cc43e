//! Sets of sites that are cheap to copy, as most tasks and datasets share the same few.

use std::sync::Arc;

use super::SiteId;

/// A set of sites.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SiteSet(Arc<[u64]>);

impl SiteSet {
    /// Those of the first `sites` sites for which `keep` holds.
    pub fn from_fn(sites: usize, mut keep: impl FnMut(SiteId) -> bool) -> Self {
        let mut words = vec![0; sites.div_ceil(64)];
        for site in (0..sites).filter(|&site| keep(site)) {
            words[site / 64] |= 1 << (site % 64);
        }
        Self(words.into())
    }

    pub fn contains(&self, site: SiteId) -> bool {
        self.0.get(site / 64).is_some_and(|word| word >> (site % 64) & 1 == 1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0.iter()).all(|(ours, theirs)| ours & !theirs == 0)
    }

    pub fn intersection(&self, other: &Self) -> Self {
        if self.is_subset(other) {
            self.clone()
        } else if other.is_subset(self) {
            other.clone()
        } else {
            Self(self.0.iter().zip(other.0.iter()).map(|(ours, theirs)| ours & theirs).collect())
        }
    }

    /// The members, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = SiteId> + '_ {
        self.0.iter().enumerate().flat_map(|(index, &word)| {
            let without_lowest = |word: &u64| Some(word & (word - 1)).filter(|&rest| rest != 0);
            std::iter::successors(Some(word).filter(|&word| word != 0), without_lowest)
                .map(move |word| index * 64 + word.trailing_zeros() as usize)
        })
    }
}
