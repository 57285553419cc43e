use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use kube::ResourceExt;

use super::values::Values;
use crate::api::{API_VERSION, Workflow};
use crate::formats::manifests::{self, Manifests};
use crate::formats::{lines, text};
use crate::model::{self, Invalid, Problem};
use crate::planner::Options;
use crate::planner::strategies::Settings;

/// Check manifests with no cluster, and give the file and line of each object's first fault.
///
/// If the files hold DataCenters, Workflows are also checked against them.
#[derive(clap::Args)]
pub struct Args {
    /// Manifests in YAML or JSON: files, directories, or - for standard input.
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    values: Values,
}

struct File {
    name: String,
    text: String,
}

impl File {
    /// A fault in the field `path` of an object, in the form that editors follow.
    fn point(&self, kind: &str, name: &str, path: &str, message: &str) -> String {
        let line = lines::find(&self.text, kind, name, path).map(|line| format!(":{line}"));
        format!("{}{}: {message}", self.name, line.unwrap_or_default())
    }

    /// The loader's errors name the object, as `Kind "name"`, and then the field. Syntax errors have their line.
    fn unreadable(&self, error: &anyhow::Error) -> String {
        let (object, cause) = (error.to_string(), error.root_cause().to_string());
        let (kind, name) = object.split_once(' ').unwrap_or_default();
        let path = cause.split_once(": ").map_or("", |(path, _)| path);
        self.point(kind, name.trim_matches('"'), path, &format!("{error:#}"))
    }

    fn invalid(&self, invalid: &Invalid) -> String {
        let (kind, name) = invalid.object.split_once(' ').unwrap_or_default();
        self.point(kind, name, &invalid.field, &invalid.to_string())
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let (mut faults, mut read) = (Vec::new(), Vec::new());
        for path in &self.files {
            for path in manifests::files(path).with_context(|| format!("cannot read {}", path.display()))? {
                let file = File { name: text::name(&path), text: text::read(&path)? };
                match manifests::parse(&file.text) {
                    Ok(own) => read.push((file, own)),
                    Err(error) => faults.push(file.unreadable(&error)),
                }
            }
        }
        let mut sites = Manifests::default();
        for (_, own) in &read {
            sites.providers.extend_from_slice(&own.providers);
            sites.data_centers.extend_from_slice(&own.data_centers);
        }
        let mut seen = HashSet::new();
        for (file, own) in &read {
            let providers = own.providers.iter().map(model::check_provider);
            let centers =
                own.data_centers.iter().map(|center| model::check_data_center(center, &sites.providers));
            faults.extend(providers.chain(centers).filter_map(Result::err).map(|fault| file.invalid(&fault)));
            let objects = (own.providers.iter().map(|object| ("CloudProvider", &object.metadata)))
                .chain(own.data_centers.iter().map(|object| ("DataCenter", &object.metadata)))
                .chain(own.workflows.iter().map(|object| ("Workflow", &object.metadata)));
            for (kind, meta) in objects {
                if let Some(name) =
                    meta.name.as_ref().filter(|&name| !seen.insert((kind, &meta.namespace, name)))
                {
                    faults.push(file.point(kind, name, "", &format!("{kind} {name}: it is defined twice")));
                }
            }
        }
        // Sites that are at fault, or could not be read, would be blamed on every Workflow.
        let sites = Some(sites).filter(|sites| faults.is_empty() && !sites.data_centers.is_empty());
        let mut out = io::stdout().lock();
        for (file, own) in &read {
            for workflow in &own.workflows {
                match check(self.values.apply(workflow.clone())?, sites.as_ref()) {
                    Ok(tasks) => writeln!(
                        out,
                        "{}: Workflow {} is valid; tasks: {tasks}",
                        file.name,
                        workflow.name_any()
                    )?,
                    Err(fault) => faults.push(file.invalid(&fault)),
                }
            }
        }
        if !faults.is_empty() {
            eprintln!("{}", faults.iter().format("\n"));
            bail!("faults found: {}", faults.len());
        }
        let is_empty = seen.is_empty() && read.iter().all(|(_, own)| own.workflows.is_empty());
        ensure!(!is_empty, "the files hold no object of {API_VERSION}");
        Ok(())
    }
}

/// Returns how many tasks it has.
fn check(workflow: Workflow, sites: Option<&Manifests>) -> Result<usize, Invalid> {
    let (name, namespace) = (workflow.name_any(), workflow.namespace().unwrap_or_else(|| "default".into()));
    super::input::note_stand_ins(&workflow)?;
    let spec = model::expand(workflow.spec, &name)?;
    model::check_workflow(&spec, &name)?;
    if let Err(refusal) = Settings::new(&Options::from(&spec)) {
        let (object, cause) = (format!("Workflow {name}"), refusal.to_string());
        return Err(Invalid { object, field: "spec.strategy".into(), cause });
    }
    if let Some(sites) = sites {
        Problem::new(&sites.providers, &sites.data_centers, &spec, &namespace, &name)?;
    }
    Ok(spec.tasks.len())
}
