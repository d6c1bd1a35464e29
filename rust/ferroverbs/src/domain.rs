//! Protection domains.

use std::fmt;
use std::sync::Arc;

use crate::{Context, Result, provider};

/// A set of regions and queue pairs that may be used together (`ibv_pd`).
///
/// Clones refer to the same domain. `Send` and `Sync`.
#[derive(Clone)]
pub struct ProtectionDomain(Arc<Domain>);

struct Domain {
    provider: Box<dyn provider::Domain>,
    context: Context,
}

impl Context {
    /// Creates a protection domain (`ibv_alloc_pd`).
    pub fn create_protection_domain(&self) -> Result<ProtectionDomain> {
        let provider = self.device().create_domain()?;
        Ok(ProtectionDomain(Arc::new(Domain { provider, context: *self })))
    }
}

impl ProtectionDomain {
    /// The device that it belongs to.
    pub fn context(&self) -> Context {
        self.0.context
    }

    pub(crate) fn provider(&self) -> &dyn provider::Domain {
        &*self.0.provider
    }
}

impl PartialEq for ProtectionDomain {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ProtectionDomain {}

impl fmt::Debug for ProtectionDomain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProtectionDomain").field(&self.context().name()).finish()
    }
}
