//! Answers DataQueries: a namespace may list, read and write what its Workflows could, through the site's agent.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use kube::ResourceExt;

use super::Hub;
use super::fleet::{Fleet, Health};
use crate::api::{DataQuery, Source, StoreQuery, StoreQuerySpec, StoreRequest, Verb, labels};
use crate::exchange::{self, Asked, Sink};
use crate::model::{Stores, location};

pub async fn follow(hub: Arc<Hub>) -> anyhow::Result<()> {
    exchange::serve(hub.client.clone(), |query, sink| answer(hub.clone(), query, sink)).await;
    Ok(())
}

async fn answer(hub: Arc<Hub>, query: DataQuery, sink: Sink) -> anyhow::Result<()> {
    let (namespace, fleet) = (query.namespace().unwrap_or_default(), super::queries::fleet(&hub).await?);
    let query = permit(&fleet, &namespace, &query.spec.place, query.spec.request)?;
    let mut asked = ask(&fleet, &namespace, query).await?;
    while let Some(bytes) = asked.next().await? {
        sink.send(&bytes).await?;
    }
    Ok(())
}

/// A request that a namespace may make, and the DataCenter that it goes to.
pub struct Permitted(String, StoreQuerySpec);

pub fn permit(
    fleet: &Fleet,
    namespace: &str,
    place: &Source,
    request: StoreRequest,
) -> anyhow::Result<Permitted> {
    let stores = Stores::new(fleet.cloud.data_centers.iter().collect(), namespace);
    let (verb, Source { data_center, path, url }) = (request.verb, place);
    let endpoint = stores.endpoint(data_center, path.as_deref(), url.as_deref(), verb.writes());
    let endpoint = endpoint.map_err(|(_, cause)| anyhow!(cause))?;
    // The namespace's prefix as a whole holds Stowage's own objects too, which a listing leaves out.
    ensure!(
        endpoint.url.is_some() || matches!(verb, Verb::List | Verb::ListAll),
        "a path or a url is needed"
    );
    let url = endpoint.url.unwrap_or_else(|| stores.home(endpoint.site));
    ensure!(
        verb != Verb::Read || stores.residencies(endpoint.site, &url).next().is_none(),
        "a grant's residency keeps {url:?} within DataCenters"
    );
    let pattern = (verb == Verb::Match).then_some(&request.pattern);
    let paths = request.objects.iter().map(|piece| &piece.path).chain(pattern);
    for path in paths.filter(|path| !path.is_empty()) {
        location::check_path(path).map_err(anyhow::Error::msg)?;
    }
    let store = (&fleet.cloud.data_centers[endpoint.site].spec.storage).into();
    Ok(Permitted(
        data_center.clone(),
        StoreQuerySpec { data_center: data_center.clone(), store, url, request, page: 0 },
    ))
}

pub async fn ask(fleet: &Fleet, namespace: &str, query: Permitted) -> anyhow::Result<Asked<StoreQuery>> {
    let Permitted(site, spec) = query;
    let state = fleet.sites.get(&site).filter(|state| !matches!(state.health, Health::Down { .. }));
    let member = state.and_then(|state| state.member.as_ref());
    let member = member.with_context(|| format!("DataCenter {site} is not ready"))?;
    member.prepare(namespace).await?;
    Asked::new(member.client.clone(), &labels::member_namespace(namespace), StoreQuery::new("", spec)).await
}
