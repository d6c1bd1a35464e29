//! Registering memory.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};

use rustix::fs::OFlags;

use super::Slice;
use super::backing::{Backing, Pages};
use crate::os;
use crate::provider::{self, mapped::is_mapped_file};
use crate::types::{Access, Capabilities, During, Error, Memory, Result};
use crate::verbs::{ProtectionDomain, portability};

const VERB: &str = "register memory";

/// Memory that a device may use (`ibv_mr`). Dropping it deregisters it, and then frees what it owns.
///
/// Its bytes are reached through [`into_slice`](Self::into_slice). `Send` and `Sync`.
pub struct MemoryRegion {
    /// `None` once it has been given up.
    registration: Option<Box<dyn provider::Region>>,
    /// Dropped only once the device has let go.
    backing: ManuallyDrop<Backing>,
    domain: ProtectionDomain,
    access: Access,
    /// The local and the remote one.
    keys: (u32, u32),
    /// How many of its ranges are open to peers under other keys.
    pub(super) shares: AtomicUsize,
}

impl ProtectionDomain {
    /// Allocates `len` zeroed bytes, aligned to a page, and registers them.
    ///
    /// On `shm0` peers reach such memory directly, with one copy and no help from this process.
    pub fn allocate(&self, len: usize, access: Access) -> Result<MemoryRegion> {
        self.check(len, access)?;
        let shared = self.context().device().shares_memory() && access.intersects(Access::REMOTE);
        let backing = if shared { Backing::shared(len) } else { Backing::private(len) };
        let about = |error: Error| error.about(format_args!("{len} bytes"));
        self.adopt(backing.during("allocate memory").map_err(about)?, access)
    }

    /// Registers `bytes` where they lie (`ibv_reg_mr`).
    pub fn register(&self, bytes: Vec<u8>, access: Access) -> Result<MemoryRegion> {
        self.check(bytes.len(), access)?;
        self.adopt(Backing::heap(bytes), access)
    }

    /// Maps `len` bytes of a file, from any `offset`, and registers them.
    ///
    /// The mapping is writable if `access` has `LOCAL_WRITE`, and may be empty. If the file is later
    /// truncated, requests on an embedded device fail, as does [`Slice::try_read`]. An adapter goes on
    /// using the pages that it has pinned.
    pub fn map_file(
        &self,
        file: impl AsFd,
        offset: u64,
        len: usize,
        access: Access,
    ) -> Result<MemoryRegion> {
        const VERB: &str = "map file";
        self.check(len.max(1), access)?;
        let size = rustix::fs::fstat(&file).during(VERB)?.st_size as u64;
        if offset.checked_add(len as u64).is_none_or(|end| end > size) {
            let detail = format!("{len} bytes from offset {offset} pass the file's end at {size}");
            return Err(Error::invalid(VERB, detail));
        }
        let writable = access.contains(Access::LOCAL_WRITE);
        let mode = rustix::fs::fcntl_getfl(&file).during(VERB)?;
        if writable && (!mode.contains(OFlags::RDWR) || mode.contains(OFlags::APPEND)) {
            let detail =
                "write access needs a file that is open to read and write, and not to append";
            return Err(Error::invalid(VERB, detail));
        }
        if len == 0 {
            return self.empty_region(access);
        } else if writable {
            portability::warn_if_on_disk(self.context(), file.as_fd());
        }
        self.adopt(Backing::file(file.as_fd(), offset, len, writable).during(VERB)?, access)
    }

    /// Registers memory that the caller owns.
    ///
    /// # Safety
    /// Until the region is dropped, and for good if its [deregistration](MemoryRegion::deregister) fails,
    /// the range stays mapped and readable, and writable if `access` has `LOCAL_WRITE`.
    /// No Rust reference covers bytes that a request or a peer may be using.
    /// If the region is turned into a [`Slice`], nothing else uses the range.
    pub unsafe fn register_raw(
        &self,
        address: *mut u8,
        len: usize,
        access: Access,
    ) -> Result<MemoryRegion> {
        self.borrow(address, len, access, is_mapped_file(address, len))
    }

    /// As [`register_raw`](Self::register_raw), for a file that the caller has mapped. It is treated as
    /// one from [`map_file`](Self::map_file), but the page in which a truncated file ends still counts whole.
    ///
    /// # Safety
    /// As there, except that the file may be truncated.
    pub unsafe fn register_raw_mapping(
        &self,
        address: *mut u8,
        len: usize,
        access: Access,
    ) -> Result<MemoryRegion> {
        if len == 0 {
            return self.check(1, access).and_then(|()| self.empty_region(access));
        }
        self.borrow(address, len, access, true)
    }

    /// Gives one local key for all of the process's memory, with no remote right. Only the embedded devices
    /// can, since they pin nothing.
    ///
    /// # Safety
    /// The region is not turned into a [`Slice`]. Each request that uses its key names only memory that
    /// could have been given to [`register_raw`](Self::register_raw) until that request has ended.
    pub unsafe fn register_address_space(&self) -> Result<MemoryRegion> {
        const FEATURE: &str = "a key for the whole address space";
        self.context().require(VERB, Capabilities::EMBEDDED, FEATURE)?;
        self.adopt(Backing::borrowed(std::ptr::null_mut(), usize::MAX, false), Access::LOCAL_WRITE)
    }

    fn borrow(
        &self,
        address: *mut u8,
        len: usize,
        access: Access,
        is_mapped_file: bool,
    ) -> Result<MemoryRegion> {
        self.check(len, access)?;
        // With on-demand paging a range may be mapped later.
        if len > 0 && !access.contains(Access::ON_DEMAND) {
            let about = |error: Error| error.about(format_args!("{len} bytes at {address:p}"));
            os::check_mapped(address as usize, len).during(VERB).map_err(about)?;
        }
        self.adopt(Backing::borrowed(address, len, is_mapped_file), access)
    }

    fn empty_region(&self, access: Access) -> Result<MemoryRegion> {
        self.adopt(Backing::private(0).during(VERB)?, access)
    }

    fn check(&self, len: usize, access: Access) -> Result<()> {
        let context = self.context();
        if !Access::all().contains(access) {
            let unknown = access.difference(Access::all()).bits();
            return Err(Error::invalid(VERB, format!("the access flags {unknown:#x} are unknown")));
        }
        if access.intersects(Access::REMOTE_CHANGE) && !access.contains(Access::LOCAL_WRITE) {
            let detail = "remote write and atomic access need local write access too";
            return Err(Error::invalid(VERB, detail));
        }
        if access.contains(Access::ON_DEMAND) {
            context.require(VERB, Capabilities::ON_DEMAND_PAGING, "on-demand paging")?;
        }
        if len == 0 {
            return Err(Error::invalid(VERB, "the region is empty")
                .with_remedy("A zero-length request needs no region"));
        }
        let limit = context.attributes().max_region_size;
        if len as u64 > limit {
            let detail =
                format!("{len} bytes exceed {}'s largest region of {limit}", context.name());
            return Err(Error::invalid(VERB, detail));
        }
        Ok(())
    }

    fn adopt(&self, backing: Backing, access: Access) -> Result<MemoryRegion> {
        // Adapters register nothing empty, so that gets its keys from a byte that no peer may use.
        let (memory, rights) = match &backing.memory {
            empty @ Memory { len: 0, .. } => (&Memory { len: 1, ..empty.clone() }, Access::empty()),
            memory => (memory, access),
        };
        // SAFETY: the region holds `backing`, until it is deregistered. Even an empty mapping has a page.
        let registration = unsafe { self.provider().register(memory, rights)? };
        let (keys, registration) = (registration.keys(), Some(registration));
        let (backing, domain, shares) = (ManuallyDrop::new(backing), self.clone(), 0.into());
        let region = MemoryRegion { registration, backing, domain, access, keys, shares };
        self.set_listed(&region, true);
        Ok(region)
    }
}

impl MemoryRegion {
    /// Turns the region into one slice, which can be split. The last piece to be dropped deregisters it.
    pub fn into_slice(self) -> Slice {
        Slice::whole(self)
    }

    /// As dropping it, with the outcome (`ibv_dereg_mr`). After a failure the device and its peers may go
    /// on using the memory, so that is never freed.
    pub fn deregister(mut self) -> Result<()> {
        self.release()
    }

    /// The range lies within the region, which outlasts the result.
    pub(super) fn adopt_part(&self, offset: usize, len: usize, access: Access) -> Result<Self> {
        match len {
            0 => self.domain.empty_region(access),
            _ => self.domain.adopt(self.backing.part(offset, len), access),
        }
    }

    fn release(&mut self) -> Result<()> {
        let Some(registration) = self.registration.take() else { return Ok(()) };
        self.domain.set_listed(self, false);
        let size = self.size();
        registration.deregister().inspect_err(|error| {
            tracing::error!(
                "{error}. Its {size} bytes stay open to the device, and are never freed"
            )
        })?;
        // SAFETY: this is reached once, and only by callers that then let go of the region.
        unsafe { ManuallyDrop::drop(&mut self.backing) };
        Ok(())
    }

    /// The address of the first byte.
    pub fn address(&self) -> u64 {
        self.backing.memory.address as u64
    }

    /// The size in bytes, which is zero only for an empty range of a file.
    pub fn size(&self) -> usize {
        self.backing.memory.len
    }

    /// What may be done to it.
    pub fn access(&self) -> Access {
        self.access
    }

    /// The key that local requests present.
    pub fn local_key(&self) -> u32 {
        self.keys.0
    }

    /// The key that peers present.
    pub fn remote_key(&self) -> u32 {
        self.keys.1
    }

    /// The domain that it belongs to.
    pub fn domain(&self) -> &ProtectionDomain {
        &self.domain
    }

    /// A hold on the region's addresses, if the library allocated or mapped them.
    pub fn pages(&self) -> Option<Pages> {
        self.backing.pages()
    }

    /// Whether it maps a file, which somebody may truncate.
    #[inline]
    pub fn is_mapped_file(&self) -> bool {
        self.backing.memory.is_mapped_file()
    }

    /// Whether only this process changes or reads the bytes, and only through their slices.
    pub(super) fn is_private(&self) -> bool {
        !self.access.intersects(Access::REMOTE)
            && self.backing.memory.file.is_none()
            && self.shares.load(Acquire) == 0
    }

    pub(super) fn is_writable(&self) -> bool {
        self.access.contains(Access::LOCAL_WRITE)
            || !(self.is_mapped_file() || self.backing.is_borrowed())
    }
}

impl Drop for MemoryRegion {
    fn drop(&mut self) {
        // A failure has been logged.
        let _ = self.release();
    }
}

debug_by!(MemoryRegion: address, size, access);
