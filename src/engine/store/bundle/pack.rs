//! Writing a bundle.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use super::contents::{self, Contents, Packed};
use super::{BundleError, is_stream, parts};
use crate::store::catalog::Source;
use crate::store::checksums::{Summing, sum_of_file, sum_of_text};
use crate::store::manifest::{Format, Manifest};
use crate::store::{Catalog, Installed, Progress, Store, StoreError};

const LICENCES: &str = "LICENCES.txt";
/// Upper bound on a tar's overhead for one file.
const HEADER_BYTES: u64 = 4096;

#[derive(Default)]
pub struct ExportOptions {
    pub part_bytes: Option<NonZeroU64>,
    /// The files of a claw installation to include, each with its path below `bin`.
    pub program: Vec<(PathBuf, String)>,
}

pub struct Exported {
    pub files: Vec<PathBuf>,
    pub bytes: u64,
}

/// A bundle before it is written.
struct Plan {
    contents: Contents,
    /// The source path and the model of each file in `contents`, except the last file, whose text is `licences`.
    originals: Vec<(PathBuf, Option<Installed>)>,
    licences: String,
}

pub fn export(
    store: &Store,
    words: &[String],
    to: &Path,
    options: &ExportOptions,
    progress: &dyn Progress,
) -> Result<Exported, StoreError> {
    let plan = plan_export(store, words, options, progress)?;
    let (bytes, part_bytes) = (plan.contents.bytes(), plan.contents.part_bytes);
    if is_stream(to) {
        part_bytes.map_or(Ok(()), |_| Err(BundleError::SplitStream))?;
        return plan.write(io::stdout().lock(), to, progress).map(|()| Exported { files: Vec::new(), bytes });
    }
    let needed = bytes + HEADER_BYTES * (plan.contents.files.len() as u64 + 2);
    if part_bytes.is_some_and(|size| needed.div_ceil(size) > parts::MAX_PARTS) {
        return Err(BundleError::TooManyParts.into());
    }
    let mut writer = parts::Writer::new(to, part_bytes);
    check_place(to, needed)?;
    plan.write(&mut writer, to, progress)?;
    Ok(Exported { files: writer.finish().map_err(StoreError::at(to))?, bytes })
}

fn plan_export(
    store: &Store,
    words: &[String],
    options: &ExportOptions,
    progress: &dyn Progress,
) -> Result<Plan, StoreError> {
    let part_bytes = options.part_bytes.map(u64::from);
    let contents = Contents { version: Format::Two, part_bytes, models: Vec::new(), files: Vec::new() };
    let mut plan = Plan { contents, originals: Vec::new(), licences: String::new() };
    for word in words {
        let model = store.require(word)?;
        if !plan.contents.models.iter().any(|packed| packed.name == model.manifest.name) {
            plan.add_model(&model, store, progress)?;
        }
    }
    for (file, name) in &options.program {
        plan.add(format!("bin/{name}"), file.clone(), sum_of_file(file, progress)?, None)?;
    }
    if !options.program.is_empty() {
        plan.licences += &format!("claw, in bin:\n\n{}", asset!("LICENSE"));
    }
    let (bytes, sha256) = (plan.licences.len() as u64, sum_of_text(&plan.licences));
    plan.contents.files.push(Packed { path: LICENCES.into(), bytes, sha256 });
    match plan.contents.check() {
        Err(BundleError::Escapes(fault) | BundleError::Altered(fault)) => Err(BundleError::OddName(fault).into()),
        _ => Ok(plan),
    }
}

fn check_place(to: &Path, needed: u64) -> Result<(), StoreError> {
    if to.symlink_metadata().is_ok_and(|facts| !facts.is_file()) {
        return Err(StoreError::at(to)(io::Error::other("it is no plain file; name one, or - for stdout")));
    }
    let folder = to.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let free = fs4::available_space(folder).map_err(StoreError::at(folder))?;
    let si = |bytes| ByteSize(bytes).display().si();
    let error = || BundleError::Disk { folder: folder.to_owned(), needed: si(needed), free: si(free) }.into();
    (needed <= free).then_some(()).ok_or_else(error)
}

impl Plan {
    fn add_model(&mut self, model: &Installed, store: &Store, progress: &dyn Progress) -> Result<(), StoreError> {
        model.check_size()?;
        let Manifest { name, source, sums, licences, .. } = &model.manifest;
        let folder = contents::folder_of(name).ok_or_else(|| StoreError::BadName(name.clone()))?;
        for file in model.manifest.all_files() {
            let original = model.folder.join(file);
            let sum = sums.get(file).cloned().map_or_else(|| sum_of_file(&original, progress), Ok)?;
            self.add(format!("{folder}/{file}"), original, sum, Some(model.clone()))?;
        }
        let mut entry = Catalog::entry_of(&store.home, &model.manifest)?;
        entry.iter_mut().for_each(|entry| entry.sources.retain(|source| matches!(source, Source::Repository(_))));
        let licence = entry.as_ref().and_then(|entry| entry.licence.as_deref()).unwrap_or("not known to claw");
        let texts: String = licences.iter().map(|file| format!("  text: {folder}/{file}\n")).collect();
        self.licences += &format!("{name}\n  licence: {licence}\n  source: {source}\n{texts}\n");
        self.contents.models.push(Manifest { entry, sums: Default::default(), ..model.manifest.clone() });
        Ok(())
    }

    fn add(
        &mut self,
        path: String,
        original: PathBuf,
        sha256: String,
        of: Option<Installed>,
    ) -> Result<(), StoreError> {
        let bytes = original.metadata().map_err(StoreError::at(&original))?.len();
        self.contents.files.push(Packed { path, bytes, sha256 });
        self.originals.push((original, of));
        Ok(())
    }

    fn write(&self, output: impl Write, to: &Path, progress: &dyn Progress) -> Result<(), StoreError> {
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::FileTooLarge => BundleError::TooLarge(to.to_owned()).into(),
            _ => StoreError::at(to)(cause),
        };
        let mut tar = tar::Builder::new(BufWriter::with_capacity(1 << 20, output));
        let text = toml::to_string(&self.contents).map_err(io::Error::other).map_err(failed)?;
        for (path, text) in
            [(contents::FILE, &text), (contents::SUMS, &self.contents.sums(&text)), (LICENCES, &self.licences)]
        {
            append(&mut tar, path, text.len() as u64, text.as_bytes()).map_err(failed)?;
        }
        for (Packed { path, bytes, sha256 }, (original, model)) in self.contents.files.iter().zip(&self.originals) {
            let source = File::open(original).map_err(StoreError::at(original))?;
            let mut source = Summing::new(source, &format!("writing {path}"), *bytes, progress);
            append(&mut tar, path, *bytes, &mut source).map_err(failed)?;
            if source.sum() != *sha256 {
                let changed = || StoreError::at(original)(io::Error::other("it has just changed; try again"));
                return Err(model.as_ref().map_or_else(changed, |model| model.altered(path)));
            }
        }
        tar.into_inner().and_then(|mut output| output.flush()).map_err(failed)
    }
}

fn append(tar: &mut tar::Builder<impl Write>, path: &str, bytes: u64, source: impl Read) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes);
    header.set_mode(if path.starts_with("bin/") { 0o755 } else { 0o644 });
    header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
    header.set_uid(0);
    header.set_gid(0);
    tar.append_data(&mut header, path, source)
}
