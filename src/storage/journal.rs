//! A run's journal at one site: pages numbered from 0, each created by a conditional put.
//!
//! Only one writer can create a page. An agent starts by writing one, so an older agent finds its next
//! number taken, and stops.

use futures::{StreamExt, TryStreamExt, stream};
use object_store::PutMode;
use serde::{Deserialize, Serialize};

use super::ledger::Record;
use super::{Error, Location, Result, Store, codec, persist};

const PARALLEL_READS: usize = 32;

#[derive(Serialize, Deserialize)]
struct Page<R> {
    /// Tells a writer's own page, whose answer was lost, from another's.
    writer: u64,
    records: R,
}

pub(super) struct Journal {
    prefix: Location,
    writer: u64,
    next: u64,
    /// Of all its pages.
    pub bytes: u64,
}

impl Journal {
    /// Replays every page into `apply`, and takes the journal over.
    pub async fn open(
        store: &Store,
        prefix: Location,
        obstacle: &impl Fn(Option<&Error>),
        mut apply: impl FnMut(Record),
    ) -> Result<Self> {
        let mut journal = Self { prefix, writer: rand::random(), next: 0, bytes: 0 };
        loop {
            let (end, bytes) = persist(obstacle, || journal.extent(store)).await?;
            let reader = &journal;
            let mut pages = stream::iter(reader.next..end)
                .map(|number| persist(obstacle, move || reader.read(store, number)))
                .buffered(PARALLEL_READS);
            while let Some(page) = pages.try_next().await? {
                page.records.into_iter().for_each(&mut apply);
            }
            drop(pages);
            (journal.next, journal.bytes) = (end, bytes);
            match journal.append(store, &[], obstacle).await {
                Err(Error::Fenced) => continue,
                outcome => return outcome.map(|()| journal),
            }
        }
    }

    /// Replays the pages that exist, and leaves the journal to its writer. It waits out no error.
    pub async fn peek(store: &Store, prefix: Location, mut apply: impl FnMut(Record)) -> Result<()> {
        let reader = &Self { prefix, writer: 0, next: 0, bytes: 0 };
        let numbers = stream::iter(0..reader.extent(store).await?.0);
        let mut pages = numbers.map(|number| reader.read(store, number)).buffered(PARALLEL_READS);
        while let Some(page) = pages.try_next().await? {
            page.records.into_iter().for_each(&mut apply);
        }
        Ok(())
    }

    pub async fn append(
        &mut self,
        store: &Store,
        records: &[Record],
        obstacle: &impl Fn(Option<&Error>),
    ) -> Result<()> {
        let bytes = codec::encode(&Page { writer: self.writer, records })?;
        let (at, size) = (self.page(self.next)?, bytes.len() as u64);
        persist(obstacle, || async {
            match store.put_with(&at, bytes.clone().into(), PutMode::Create.into()).await {
                Err(Error::Taken(_)) if self.read(store, self.next).await?.writer == self.writer => Ok(()),
                Err(Error::Taken(_)) => Err(Error::Fenced),
                outcome => outcome,
            }
        })
        .await?;
        self.next += 1;
        self.bytes += size;
        Ok(())
    }

    /// How many pages there are, and their bytes.
    async fn extent(&self, store: &Store) -> Result<(u64, u64)> {
        let longer = |(length, bytes): (u64, u64), object: object_store::ObjectMeta| async move {
            let number = self.prefix.relative(&object.location).parse::<u64>();
            Ok((number.map_or(length, |number| length.max(number.saturating_add(1))), bytes + object.size))
        };
        store.list(&self.prefix).await?.try_fold((self.next, 0), longer).await
    }

    /// A page that is missing or damaged is waited for: to skip it could repeat or lose a commit.
    async fn read(&self, store: &Store, number: u64) -> Result<Page<Vec<Record>>> {
        let at = self.page(number)?;
        let bytes = store.get(&at).await?.ok_or_else(|| Error::Unavailable(format!("{at} is missing")))?;
        codec::decode(&bytes, &at.to_string()).map_err(|error| Error::Unavailable(error.to_string()))
    }

    fn page(&self, number: u64) -> Result<Location> {
        self.prefix.join(format_args!("{number:012}"))
    }
}
