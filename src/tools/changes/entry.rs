//! What stands at a path, in enough detail to put it back.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata};
use serde::{Deserialize, Serialize};

use claw_util::is_default;
use claw_util::os;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub kind: Kind,
    /// `None` leaves it to the system.
    pub mode: Option<u32>,
    /// A link's target, or a file's content unless an object holds that.
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: Vec<u8>,
    pub attributes: Attributes,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Absent,
    File,
    Folder,
    Link,
}

/// These are stored, so a field may be added with a default, and never changed. `None` leaves a value to the system.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attributes {
    pub modified: Option<SystemTime>,
    /// It is never restored.
    #[serde(skip_serializing_if = "is_default")]
    pub created: Option<SystemTime>,
    /// Two entries with one inode are one file that was moved.
    pub inode: Option<u64>,
    /// The ids of the user and the group.
    pub owner: Option<(u32, u32)>,
    /// Extended attributes by name, which on Linux include the access control list.
    pub xattrs: Option<Vec<(String, Vec<u8>)>>,
    pub object: Option<Object>,
    /// It is a folder that a build tool fills, and of which there is no whole copy.
    #[serde(skip_serializing_if = "is_default")]
    pub is_build_output: bool,
    /// For such a folder, when it was recorded.
    #[serde(skip_serializing_if = "is_default")]
    pub recorded: Option<SystemTime>,
    /// The turn did not create it, but brought it from a place that no snapshot covers.
    #[serde(skip_serializing_if = "is_default")]
    pub predates_turn: bool,
}

/// A file's content in the object store.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Object {
    /// The hash of the content, or for a large file that of its inode, size and date.
    pub name: String,
    pub bytes: u64,
    /// It was not copied. The store has it only while it is missing from the workspace.
    pub is_large: bool,
}

impl Entry {
    /// Reads all but a file's content, for which it has a large object. A link is not followed.
    pub fn describe(dir: &Dir, path: &Path) -> io::Result<Self> {
        let metadata = match dir.symlink_metadata(path) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(Self::default());
            }
            metadata => metadata?,
        };
        let mut attributes = Attributes {
            modified: metadata.modified().ok().map(|time| time.into_std()),
            created: metadata.created().ok().map(|time| time.into_std()),
            inode: Some(os::inode(&metadata)).filter(|&inode| inode != 0),
            ..Attributes::default()
        };
        if metadata.is_symlink() {
            let bytes = dir.read_link_contents(path)?.into_os_string().into_encoded_bytes();
            return Ok(Self { kind: Kind::Link, mode: None, bytes, attributes });
        } else if !metadata.is_dir() && !metadata.is_file() {
            return Err(io::Error::new(ErrorKind::Unsupported, "it is a pipe, socket or device"));
        }
        attributes.owner = os::owner(&metadata);
        attributes.xattrs = os::open_at_once(dir, path).ok().map(|file| os::xattrs(&file.into_std()));
        attributes.object = metadata.is_file().then(|| Object::large(&metadata));
        let kind = if metadata.is_dir() { Kind::Folder } else { Kind::File };
        Ok(Self { kind, mode: Some(os::mode(&metadata)), bytes: Vec::new(), attributes })
    }

    pub fn folder() -> Self {
        Self { kind: Kind::Folder, ..Self::default() }
    }

    /// The file that takes this entry's place, with its mode, owner and extended attributes.
    pub fn with_content(&self, bytes: Vec<u8>) -> Self {
        let attributes = Attributes { modified: None, object: None, ..self.attributes.clone() };
        Self { kind: Kind::File, mode: self.mode, bytes, attributes }
    }

    /// Whether both have the same kind, content and mode.
    pub fn is_like(&self, other: &Self) -> bool {
        self.has_content_of(other) && agree(&self.mode, &other.mode)
    }

    /// Whether they are alike in their other attributes too. A folder's date follows what it holds, and does not count.
    pub fn is_same(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|entry| &entry.attributes);
        self.is_like(other)
            && (self.kind == Kind::Folder || agree(&own.modified, &others.modified))
            && (self.large_object().is_none() || agree(&own.inode, &others.inode))
            && agree(&own.owner, &others.owner)
            && agree(&own.xattrs, &others.xattrs)
    }

    pub fn has_content_of(&self, other: &Self) -> bool {
        match () {
            () if self.kind != other.kind || self.size() != other.size() => false,
            () if self.large_object().or(other.large_object()).is_some() => {
                self.attributes.modified == other.attributes.modified
            }
            () if self.attributes.object.is_none() && other.attributes.object.is_none() => self.bytes == other.bytes,
            () => self.hash() == other.hash(),
        }
    }

    pub fn size(&self) -> u64 {
        self.attributes.object.as_ref().map_or(self.bytes.len() as u64, |object| object.bytes)
    }

    pub fn large_object(&self) -> Option<&Object> {
        self.attributes.object.as_ref().filter(|object| object.is_large)
    }

    pub fn copied_object(&self) -> Option<&Object> {
        self.attributes.object.as_ref().filter(|object| !object.is_large)
    }

    /// A short text that tells two states of a path apart. There is none where nothing is there.
    pub fn fingerprint(&self) -> Option<String> {
        (self.kind != Kind::Absent).then(|| format!("{:.12}", self.hash()))
    }

    fn hash(&self) -> String {
        let name = self.attributes.object.as_ref().map(|object| object.name.clone());
        name.unwrap_or_else(|| blake3::hash(&self.bytes).to_string())
    }
}

impl Object {
    fn large(metadata: &Metadata) -> Self {
        let identity = format!("{:?}", (os::inode(metadata), metadata.len(), metadata.modified().ok()));
        Self { name: blake3::hash(identity.as_bytes()).to_string(), bytes: metadata.len(), is_large: true }
    }
}

/// Whether two values are equal, or one is unknown.
fn agree<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_none() || other.is_none() || one == other
}
