//! The state of a path, in enough detail to restore it.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata};
use serde::{Deserialize, Serialize};

use claw_util::{is_default, os};

/// The file, folder or symlink at a path, or the absence of one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub kind: Kind,
    /// Permission bits. `None` means the system's default.
    pub mode: Option<u32>,
    /// A symlink's target, or a file's content unless that is in the object store.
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

/// An entry's metadata. It is stored in the database, so fields may be added with a default but never changed. `None`
/// means the system's default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attributes {
    pub modified: Option<SystemTime>,
    /// Creation time. It is never restored.
    #[serde(skip_serializing_if = "is_default")]
    pub created: Option<SystemTime>,
    /// Inode number.
    pub inode: Option<u64>,
    /// User id and group id.
    pub owner: Option<(u32, u32)>,
    /// Extended attributes by name, which on Linux include the access control list.
    pub xattrs: Option<Vec<(String, Vec<u8>)>>,
    pub object: Option<Object>,
    /// True for a folder that a build tool generates. The snapshot has no complete copy of it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_build_output: bool,
    /// Time at which the entry was recorded. It is set only for build output.
    #[serde(skip_serializing_if = "is_default")]
    pub recorded: Option<SystemTime>,
    /// True if the turn did not create this entry, but moved it here from a place that no snapshot covers.
    #[serde(skip_serializing_if = "is_default")]
    pub predates_turn: bool,
}

/// A reference to a file's content in the object store.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Object {
    /// The hash of the content or, for a large file, the hash of its inode, size and modification time.
    pub name: String,
    pub bytes: u64,
    /// True if the content was not copied. The store holds such a file only while it is missing from the workspace.
    pub is_large: bool,
}

/// What stays the same when a file or folder is moved. The inode alone is not enough, since a new file may reuse that
/// of a deleted one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity {
    inode: Option<u64>,
    created: Option<SystemTime>,
}

impl Entry {
    /// Reads the entry at `path` without a file's content, which is represented by a large object. A symlink is not
    /// followed.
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

    /// Returns a file entry with the given content and this entry's mode, owner and extended attributes.
    pub fn with_content(&self, bytes: Vec<u8>) -> Self {
        let attributes = Attributes { modified: None, object: None, ..self.attributes.clone() };
        Self { kind: Kind::File, mode: self.mode, bytes, attributes }
    }

    /// True if both entries have the same kind, content and mode.
    pub fn is_like(&self, other: &Self) -> bool {
        self.has_content_of(other) && agree(&self.mode, &other.mode)
    }

    /// True if [`Self::is_like`] holds and the other attributes match too. A folder's modification time is ignored,
    /// since it changes with the folder's contents.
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

    /// Returns `None` if the entry is absent, or if the file system has neither inodes nor creation times.
    pub fn identity(&self) -> Option<Identity> {
        let Attributes { inode, created, .. } = self.attributes;
        (inode.is_some() || created.is_some()).then_some(Identity { inode, created })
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

    /// Returns a short hash that tells two states of a path apart, or `None` if the entry is absent.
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

/// True if the two values are equal, or either is unknown.
fn agree<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_none() || other.is_none() || one == other
}
