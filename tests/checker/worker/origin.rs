//! The database that all workers share: a file of row versions, and a file with a byte per member.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard};

use super::{FOUNDERS, ORIGIN};
use crate::history::Key;

/// Every fourth write deletes its row.
pub fn exists(version: u64) -> bool {
    version % 4 != 3
}

pub struct Origin {
    rows: File,
    members: File,
}

/// Keeps this process's threads apart, as a file lock only does for processes.
pub fn origin() -> MutexGuard<'static, Origin> {
    static OPEN: LazyLock<Mutex<Origin>> = LazyLock::new(|| {
        let directory = PathBuf::from(std::env::var_os(ORIGIN).unwrap());
        Mutex::new(Origin {
            rows: File::options().read(true).write(true).open(directory.join("rows")).unwrap(),
            members: File::options().append(true).open(directory.join("members")).unwrap(),
        })
    });
    OPEN.lock().unwrap()
}

impl Origin {
    pub fn create(directory: &Path) {
        File::create(directory.join("rows")).unwrap().set_len(8 << 24).unwrap();
        fs::write(directory.join("members"), [0; FOUNDERS as usize]).unwrap();
    }

    pub fn version(&self, key: Key) -> u64 {
        self.add(key, 0)
    }

    /// Returns the row's new version.
    pub fn write(&self, key: Key) -> u64 {
        self.add(key, 1)
    }

    fn add(&self, key: Key, step: u64) -> u64 {
        let offset = 8 * u64::from(u32::from_be_bytes([0, key.table as u8, key.tenant, key.id]));
        let mut bytes = [0; 8];
        self.rows.lock().unwrap();
        self.rows.read_exact_at(&mut bytes, offset).unwrap();
        let version = u64::from_le_bytes(bytes) + step;
        if step > 0 {
            self.rows.write_all_at(&version.to_le_bytes(), offset).unwrap();
        }
        self.rows.unlock().unwrap();
        version
    }

    /// The members' ids are all those below this.
    pub fn member_count(&self) -> u64 {
        self.members.metadata().unwrap().len()
    }

    /// Returns the new member's id.
    pub fn add_member(&mut self) -> u64 {
        self.members.write_all(&[0]).unwrap();
        self.members.stream_position().unwrap() - 1
    }
}
