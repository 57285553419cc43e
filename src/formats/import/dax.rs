//! Pegasus' abstract workflows in XML: DAX 2.1 and 3.x.

use std::collections::HashMap;

use anyhow::{Context, anyhow, bail, ensure};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::trace::{File, Job, Trace};
use super::{Format, Repairs};
use crate::api::Workflow;

pub const FORMAT: Format =
    Format { name: "a Pegasus DAX", recognises: |text| text.trim_start().starts_with('<'), read };

const MAX_DEPTH: usize = 64;

fn read(text: &str, repairs: &mut Repairs) -> anyhow::Result<Workflow> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut dax = Dax::default();
    dax.read(&mut reader, repairs).with_context(|| {
        let before = text.bytes().take(reader.buffer_position() as usize);
        format!("line {}", 1 + before.filter(|byte| *byte == b'\n').count())
    })?;
    let Dax { mut trace, sizes, .. } = dax;
    for file in trace.jobs.iter_mut().flat_map(|job| job.inputs.iter_mut().chain(&mut job.outputs)) {
        file.bytes = file.bytes.or_else(|| sizes.get(&file.path).copied());
    }
    trace.into_workflow(repairs)
}

/// An open element. Those that hold nothing that we use are all `Other`.
enum Element {
    Adag,
    Job,
    /// A file of the catalogue, by name.
    File(String),
    /// A job's use of a file, by name.
    Uses(String),
    /// The edges into the job with this id.
    Child(String),
    /// A `profile` or `metadata`, by key.
    Setting(String),
    Other,
}

#[derive(Default)]
struct Dax {
    trace: Trace,
    /// The sizes that 3.x gives as a file's metadata.
    sizes: HashMap<String, f64>,
    open: Vec<Element>,
    job: Job,
}

impl Dax {
    fn read(&mut self, reader: &mut Reader<&[u8]>, repairs: &mut Repairs) -> anyhow::Result<()> {
        loop {
            // The library's errors repeat their source.
            match reader.read_event().map_err(|error| anyhow!("{error}"))? {
                Event::Start(tag) => {
                    ensure!(self.open.len() < MAX_DEPTH, "elements are nested more than {MAX_DEPTH} deep");
                    let element = self.enter(&tag, repairs).with_context(|| format!("<{}>", tag.name().0))?;
                    self.open.push(element);
                }
                Event::End(_) => {
                    if let Some(Element::Job) = self.open.pop() {
                        self.trace.jobs.push(std::mem::take(&mut self.job));
                    }
                }
                Event::Text(text) => self.set(text.trim())?,
                Event::CData(text) => self.set(text.trim())?,
                Event::Eof if self.open.is_empty() => return Ok(()),
                Event::Eof => bail!("the file ends before </adag>"),
                _ => {}
            }
        }
    }

    fn enter(&mut self, tag: &BytesStart, repairs: &mut Repairs) -> anyhow::Result<Element> {
        let optional = |name: &str| -> anyhow::Result<Option<String>> {
            let value =
                tag.try_get_attribute(name)?.map(|found| found.normalized_value(XmlVersion::Implicit1_0));
            Ok(value.transpose()?.map(String::from))
        };
        let required = |name: &str| optional(name)?.with_context(|| format!("`{name}` is missing"));
        let numeric = |name: &str| optional(name)?.map(|text| number(name, &text)).transpose();
        Ok(match (self.open.last(), tag.local_name().as_ref()) {
            (None, "adag") => {
                self.trace.name = optional("name")?.unwrap_or_default();
                Element::Adag
            }
            (None, _) => bail!("the outermost element is not <adag>"),
            (Some(Element::Adag), kind @ ("job" | "dax" | "dag")) => {
                if kind != "job" {
                    repairs.count("sub-workflows, each made one task");
                }
                self.job.id = required("id")?;
                self.job.seconds = numeric("runtime")?;
                self.job.cores = numeric("cores")?;
                Element::Job
            }
            (Some(Element::Job), "uses") => {
                let path = optional("file")?.map_or_else(|| required("name"), Ok)?;
                let file = File { path: path.clone(), bytes: numeric("size")? };
                match optional("link")?.as_deref() {
                    Some("input") => self.job.inputs.push(file),
                    Some("output" | "checkpoint") => self.job.outputs.push(file),
                    Some("inout") => {
                        self.job.inputs.push(file.clone());
                        self.job.outputs.push(file);
                    }
                    Some("none") | None => repairs.count("files that are neither input nor output, left out"),
                    Some(link) => bail!("link: {link:?} is not input, output, inout, checkpoint or none"),
                }
                Element::Uses(path)
            }
            (Some(Element::Adag), "file") => Element::File(required("name")?),
            (Some(Element::Adag), "child") => Element::Child(required("ref")?),
            (Some(Element::Child(child)), "parent") => {
                self.trace.edges.push((required("ref")?, child.clone()));
                Element::Other
            }
            (_, "profile" | "metadata") => Element::Setting(required("key")?),
            _ => Element::Other,
        })
    }

    /// Takes the text of the open element, if it is a setting that we use.
    fn set(&mut self, text: &str) -> anyhow::Result<()> {
        let [.., owner, Element::Setting(key)] = &self.open[..] else { return Ok(()) };
        match (owner, key.as_str()) {
            _ if text.is_empty() => {}
            (Element::Job, "runtime") => self.job.seconds = Some(number(key, text)?),
            (Element::Job, "cores") => self.job.cores = Some(number(key, text)?),
            (Element::Job, "memory") => self.job.memory_bytes = Some(number(key, text)? * f64::from(1 << 20)),
            (Element::File(name) | Element::Uses(name), "size") => {
                self.sizes.insert(name.clone(), number(key, text)?);
            }
            _ => {}
        }
        Ok(())
    }
}

fn number(field: &str, text: &str) -> anyhow::Result<f64> {
    let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
    number.with_context(|| format!("{field}: {text:?} is not a number"))
}
