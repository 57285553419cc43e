//! Gathers what a Workflow only points to: its parts, if it is packed, and the files of its sources that it lists.

use base64::prelude::*;
use kube::{Api, ResourceExt};
use tokio::task::block_in_place;

use super::calls::{NOT_FOUND, timely, unless};
use super::fleet::Fleet;
use super::{Hub, stores};
use crate::api::{StoreRequest, Verb, Workflow, WorkflowPart, WorkflowSpec};
use crate::model::{self, Invalid, packing};

pub enum Gathered {
    Whole(Box<WorkflowSpec>),
    /// Something that may yet come, or answer.
    Lacking(String),
    Invalid(Invalid),
}

pub async fn gather(hub: &Hub, fleet: &Fleet, workflow: &Workflow) -> anyhow::Result<Gathered> {
    let (namespace, name) = (workflow.namespace().unwrap_or_default(), workflow.name_any());
    let (api, mut bytes) = (Api::<WorkflowPart>::namespaced(hub.client.clone(), &namespace), Vec::new());
    let count = workflow.spec.packed.as_ref().map_or(0, |packed| packed.parts as usize);
    // The parts are written in order, so the wait for the last is the whole wait.
    for index in (0..count.min(packing::MOST_PARTS)).rev() {
        let part = WorkflowPart::name(&workflow.uid().unwrap_or_default(), index);
        let Some(part) = unless(NOT_FOUND, timely(api.get(&part)).await)? else {
            return Ok(Gathered::Lacking(format!("WorkflowPart {part} has not been written")));
        };
        // What is not base64 fails the digest.
        bytes.push(BASE64_STANDARD.decode(part.spec.data).unwrap_or_default());
    }
    bytes.reverse();
    let unpacked = block_in_place(|| {
        let spec = packing::unpack(workflow.spec.clone(), &bytes.concat(), &name)?;
        Ok((model::source_listings(&spec, &name)?, spec))
    });
    let (listings, mut spec) = match unpacked {
        Ok(unpacked) => unpacked,
        Err(invalid) => return Ok(Gathered::Invalid(invalid)),
    };
    for (listing, source) in listings {
        let request = StoreRequest { pattern: listing.pattern.to_string(), ..Verb::Match.into() };
        let query = match stores::permit(fleet, &namespace, &source, request) {
            Ok(query) => query,
            Err(error) => return Ok(Gathered::Invalid(listing.invalid(&name, error))),
        };
        let items = match async { stores::ask(fleet, &namespace, query).await?.parse().await }.await {
            Ok(items) => items,
            Err(error) => {
                return Ok(Gathered::Lacking(format!("cannot list {}: {error:#}", listing.pattern)));
            }
        };
        if let Err(invalid) = listing.fill(&mut spec, &name, items) {
            return Ok(Gathered::Invalid(invalid));
        }
    }
    Ok(Gathered::Whole(Box::new(spec)))
}
