//! A node's data folder: who may use it, and the admin key in it.

use anyhow::{Context, Result, bail, ensure};
use kupon_actors::{Node, Secret, terms::Role};
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

const KEY_FILE: &str = "admin.key";
const KIND_FILE: &str = "store-kind";

#[derive(Clone, Copy)]
pub enum StoreKind {
    Embedded,
    FoundationDb,
}

pub struct DataFolder {
    path: PathBuf,
    /// Locked until it is dropped.
    _kind_file: File,
}

pub fn create_private(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot use the data folder {}", path.display()))
}

/// Whether it holds nothing, or only what a node or a restore has put there.
pub fn is_empty_or_claimed(path: &Path) -> bool {
    let mut entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    path.join(KIND_FILE).exists()
        || entries.all(|entry| entry.file_name() == "lost+found" || entry.file_name() == KEY_FILE)
}

impl DataFolder {
    /// A folder keeps to one kind of store, since a node on the other kind would answer as if no coupon existed.
    pub fn claim(path: &Path, kind: StoreKind) -> Result<Self> {
        let (folder, mut stored) = (path.display(), String::new());
        let cannot_use = || format!("cannot use the data folder {folder}");
        create_private(path)?;
        let opened = File::options().read(true).append(true).create(true).open(path.join(KIND_FILE));
        let mut file = opened.with_context(cannot_use)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("{folder} is in use by another process; stop it, or give this one its own data folder")
            }
            locked => locked.with_context(cannot_use)?,
        }
        file.read_to_string(&mut stored).with_context(cannot_use)?;
        let (name, otherwise) = match kind {
            StoreKind::Embedded => ("embedded", "belongs to a node on FoundationDB; add --fdb"),
            StoreKind::FoundationDb => ("foundationdb", "belongs to a node on the embedded store; leave out --fdb"),
        };
        if stored.is_empty() {
            writeln!(file, "{name}").with_context(cannot_use)?;
        }
        ensure!(
            stored.is_empty() || stored.trim() == name,
            "{folder} {otherwise}, or give this one its own data folder"
        );
        Ok(Self { path: path.into(), _kind_file: file })
    }

    pub async fn replace_admin_key(&self, node: &Node, given: &str) -> Result<()> {
        if node.keys.revoke_stand_in_keys(&Secret(given.into())).await? {
            tracing::info!("KUPON_KEY replaces the admin key that the first start made, which is revoked");
            _ = std::fs::remove_file(self.path.join(KEY_FILE));
        }
        Ok(())
    }

    pub async fn provide_admin_key(&self, node: &Node) -> Result<()> {
        let path = self.path.join(KEY_FILE);
        if !node.terms.has_role(&Role::Admin) {
            // The file comes first: a stored key that nobody knows would lock the operator out.
            let secret = Secret::generate();
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            writeln!(file, "{}", secret.0)
                .and_then(|()| file.as_file().sync_all())
                .context("cannot write the admin key")?;
            file.persist(&path)?;
            File::open(&self.path)?.sync_all()?;
            node.keys.create_stand_in_key(&secret).await?;
        }
        if path.exists() {
            tracing::info!("the admin key is in {}", path.display());
        } else {
            tracing::info!("an admin key was made earlier, in another data folder; set KUPON_KEY if it is lost");
        }
        Ok(())
    }
}
