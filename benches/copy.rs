//! Copies between two loopback MinIO servers, with Stowage and with rclone. Both must be on PATH.
//!
//! Stowage's time covers both agents' work: opening the journals, listing the source, offering it, pulling it
//! and committing it. Every copy is compared with the original afterwards. The optional argument is the
//! number of rounds, of which the median is shown.

#[path = "../tests/dataplane/server.rs"]
mod server;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use stowage::agent::MEMORY_BUDGET;
use stowage::api::{RunRef, StoreRef};
use stowage::storage::{
    self, BatchId, Catalog, Destination, Observer, OfferReader, Publisher, Site, Transfer,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::server::Minio;

/// Name, number of files, and the size of each.
const CASES: [(&str, u64, u64); 2] = [("1x1GiB", 1, 1 << 30), ("10000x4KiB", 10_000, 4 << 10)];
const ROUND_TRIP: Duration = Duration::from_millis(100);
/// As parallel as Stowage, with no request that a copy does not need. Uploads still carry their MD5.
const RCLONE_FLAGS: &str = "--transfers 128 --checkers 128 --fast-list --no-check-dest --use-server-modtime \
    --s3-no-head --s3-no-check-bucket --s3-chunk-size 16M --s3-upload-concurrency 16 \
    --multi-thread-streams 16 --multi-thread-cutoff 32M";
/// Makes this program do one copy, so that its memory can be measured alone.
const JOB: &str = "STOWAGE_BENCH_COPY";

#[tokio::main]
async fn main() -> Result<()> {
    if let Ok(job) = std::env::var(JOB) {
        let (from, to, source): (RunRef, RunRef, String) = serde_json::from_str(&job)?;
        copy(&from, &to, &source).await?;
        let status = fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
        print!("{}", peak.trim_end_matches("kB").trim());
        return Ok(());
    }
    let rounds = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(3usize).max(1);
    let servers = (Minio::start(), Minio::start());
    let (near, to) = (servers.0.bucket().await, servers.1.bucket().await);
    let far = StoreRef { external_endpoint: Some(delay(servers.0.0.address.clone()).await?), ..near.clone() };

    println!(
        "| Files | Added delay | Stowage | rclone | Speed-up | Stowage's peak memory |\n|---|---|---|---|---|---|"
    );
    for (case, count, size) in CASES {
        let original = tempfile::tempdir()?;
        generate(original.path(), count, size)?;
        rclone("copy", &original.path().to_string_lossy(), &remote(&near, case))?;
        for (from, added) in [(&near, Duration::ZERO), (&far, ROUND_TRIP)] {
            let (mut ours, mut theirs, mut peak) = (Vec::new(), Vec::new(), 0);
            for _ in 0..rounds {
                let (seconds, kib) = time_stowage(from, &to, case, original.path()).await?;
                ours.push(seconds);
                peak = peak.max(kib >> 10);
                let start = Instant::now();
                rclone("copy", &remote(from, case), &remote(&to, "out"))?;
                theirs.push(start.elapsed().as_secs_f64());
                check_and_clear(&to, original.path()).await?;
            }
            let (ours, theirs) = (median(ours), median(theirs));
            println!(
                "| {case} | {added:?} | {ours:.1} s | {theirs:.1} s | {:.2} | {peak} MiB |",
                theirs / ours
            );
        }
    }
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn generate(root: &Path, count: u64, size: u64) -> io::Result<()> {
    let mut noise = blake3::Hasher::new().finalize_xof();
    (0..count).try_for_each(|index| {
        let mut file =
            io::BufWriter::with_capacity(1 << 20, File::create(root.join(format!("file-{index}")))?);
        io::copy(&mut noise.by_ref().take(size), &mut file)?;
        io::Write::flush(&mut file)
    })
}

fn remote(store: &StoreRef, key: &str) -> String {
    let endpoint = store.external_endpoint.as_ref().or(store.endpoint.as_ref()).map_or("", String::as_str);
    let keys = format!("access_key_id={},secret_access_key={}", server::USER, server::PASSWORD);
    format!(":s3,provider=Minio,endpoint='{endpoint}',{keys}:{}/{key}", store.url.trim_start_matches("s3://"))
}

fn rclone(verb: &str, from: &str, to: &str) -> Result<()> {
    let mut command = Command::new("rclone");
    command.env_clear().envs(std::env::var("PATH").map(|path| ("PATH", path)));
    command.args([verb, from, to, "--config", "/dev/null"]);
    command.args(if verb == "copy" { RCLONE_FLAGS } else { "--download --checkers 32" }.split_whitespace());
    let output = command.output().context("cannot run rclone")?;
    ensure!(output.status.success(), "rclone {verb}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

async fn check_and_clear(store: &StoreRef, original: &Path) -> Result<()> {
    rclone("check", &original.to_string_lossy(), &remote(store, "out"))?;
    Ok(server::store(store).delete_below(&store.url.parse()?, |_| false).await?)
}

/// Returns seconds, and the peak of memory in KiB.
async fn time_stowage(from: &StoreRef, to: &StoreRef, case: &str, original: &Path) -> Result<(f64, u64)> {
    let uid = format!("{:x}", rand::random::<u64>());
    let [origin, receiver] = [from, to].map(|store| RunRef {
        uid: uid.clone(),
        namespace: "bench".into(),
        workflow: "copy".into(),
        data_center: "site".into(),
        store: store.clone(),
    });
    let job = serde_json::to_string(&(&origin, &receiver, format!("{}/{case}", from.url)))?;
    let start = Instant::now();
    let output = Command::new(std::env::current_exe()?).env(JOB, job).output()?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let (catalog, transfer) = (open(&receiver).await?, Transfer::new(MEMORY_BUDGET));
    let destination =
        Destination::new(BatchId::of("result"), 0, &uid, case, &format!("{}/out", to.url), false)?;
    let site = Site { catalog: &catalog, transfer: &transfer, observer: &Loud };
    site.deliver(&catalog.dataset(0).context("nothing arrived")?, &destination).await?;
    check_and_clear(to, original).await?;
    Ok((seconds, String::from_utf8(output.stdout)?.parse()?))
}

async fn open(run: &RunRef) -> storage::Result<Arc<Catalog>> {
    Catalog::open(server::store(&run.store), run, CancellationToken::new(), |error| Loud.obstacle(error))
        .await
}

async fn copy(from: &RunRef, to: &RunRef, source: &str) -> Result<()> {
    let (catalogs, transfer) = (tokio::try_join!(open(from), open(to))?, Transfer::new(MEMORY_BUDGET));
    let [origin, receiver] =
        [&catalogs.0, &catalogs.1].map(|catalog| Site { catalog, transfer: &transfer, observer: &Loud });
    let (listed, _) = origin.list_source(BatchId::of("source"), source).await?;
    origin.catalog.arrive(0, listed.clone(), 0).await?;
    let offering = origin.prepare_offer(BatchId::of("offer"), 0, listed).await?;
    let offer =
        Publisher::new(BatchId::of("offer"), 0).publish(origin, &[offering]).await?.context("no offer")?;
    let offered =
        Arc::new(OfferReader::default().read(&transfer, &offer).await?.pop().context("an empty offer")?);
    let replica = receiver.copy(BatchId::of("copy"), || offered.clone()).await?;
    Ok(receiver.catalog.arrive(0, replica, 0).await?)
}

struct Loud;

impl Observer for Loud {
    fn obstacle(&self, error: Option<&storage::Error>) {
        error.inspect(|error| eprintln!("{error}"));
    }

    fn crossed(&self, _: u64) {}
}

/// Starts a proxy that adds [`ROUND_TRIP`] to every exchange with `upstream`, and returns its endpoint.
async fn delay(upstream: String) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let endpoint = format!("http://{}", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await
            && let Ok(server) = TcpStream::connect(&upstream).await
            && client.set_nodelay(true).and(server.set_nodelay(true)).is_ok()
        {
            let ((from_client, to_client), (from_server, to_server)) =
                (client.into_split(), server.into_split());
            tokio::spawn(forward_late(from_client, to_server));
            tokio::spawn(forward_late(from_server, to_client));
        }
    });
    Ok(endpoint)
}

async fn forward_late(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
    // At most 4 MiB are on their way, as in a TCP window.
    let (sender, mut receiver) = tokio::sync::mpsc::channel(16);
    tokio::spawn(async move {
        loop {
            let mut bytes = Vec::with_capacity(256 << 10);
            let ended = !matches!(from.read_buf(&mut bytes).await, Ok(1..));
            if ended || sender.send((Instant::now() + ROUND_TRIP / 2, bytes)).await.is_err() {
                return;
            }
        }
    });
    while let Some((due, bytes)) = receiver.recv().await {
        tokio::time::sleep_until(due).await;
        if to.write_all(&bytes).await.is_err() {
            return;
        }
    }
}
