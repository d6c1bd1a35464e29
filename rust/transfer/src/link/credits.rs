//! Flow control with one peer. The sender spends credits, and the receiver checks and returns them.
//!
//! Every packet needs a slot, which comes back as soon as the packet is read. A message also needs
//! budget and a notice its own credit, and those come back only once the program has taken them.
//! Control frames need nothing but the slot, so they never wait for the program.

use crate::wire::{Garbled, Grant, MOST_COST, NOTICES, SLOTS};

/// One kind of credit.
struct Account {
    /// What this side may spend, and the most that can be.
    spendable: u32,
    granted: u32,
    /// What the peer may still spend, as far as this side has heard, and the most that can be.
    allowed: u32,
    limit: u32,
    /// What is free again here, and not yet returned.
    owed: u32,
}

impl Account {
    fn new(granted: u32, limit: u32) -> Self {
        Self { spendable: granted, granted, allowed: limit, limit, owed: 0 }
    }

    #[inline]
    fn charge(&mut self, cost: u32) -> Result<(), Garbled> {
        self.allowed = self.allowed.checked_sub(cost).ok_or(Garbled("it overspent its credits"))?;
        Ok(())
    }

    #[inline]
    fn receive(&mut self, returned: u32) -> Result<(), Garbled> {
        let sum = self.spendable.checked_add(returned).filter(|sum| *sum <= self.granted);
        self.spendable = sum.ok_or(Garbled("it returned credits that it never got"))?;
        Ok(())
    }

    #[inline]
    fn repay(&mut self) -> u32 {
        self.allowed += self.owed;
        std::mem::take(&mut self.owed)
    }

    /// Whether enough has gathered, or the peer may be waiting for however little has.
    #[inline]
    fn is_due(&self, most_cost: u32) -> bool {
        self.owed >= self.limit / 2 || (self.owed > 0 && self.allowed < most_cost)
    }
}

pub(crate) struct Credits {
    slots: Account,
    notices: Account,
    budget: Account,
}

impl Credits {
    pub(crate) fn new(own_budget: u32) -> Self {
        Self {
            slots: Account::new(SLOTS as u32, SLOTS as u32),
            notices: Account::new(NOTICES.into(), NOTICES.into()),
            budget: Account::new(0, own_budget),
        }
    }

    pub(crate) fn learn_budget(&mut self, theirs: u32) {
        (self.budget.spendable, self.budget.granted) = (theirs, theirs);
    }

    /// The last slot is kept for a packet that returns some, so both sides can never be without.
    #[inline]
    pub(crate) fn has_slot(&self) -> bool {
        self.slots.spendable > u32::from(self.slots.owed == 0)
    }

    #[inline]
    pub(crate) fn has_notice(&self) -> bool {
        self.notices.spendable > 0
    }

    #[inline]
    pub(crate) fn has_budget(&self, cost: u32) -> bool {
        self.budget.spendable >= cost
    }

    #[inline]
    pub(crate) fn spend_notice(&mut self) {
        self.notices.spendable -= 1;
    }

    #[inline]
    pub(crate) fn spend_budget(&mut self, cost: u32) {
        self.budget.spendable -= cost;
    }

    /// Spends a slot on a packet, and returns what that packet gives back.
    #[inline]
    pub(crate) fn spend_slot(&mut self) -> Grant {
        self.slots.spendable -= 1;
        let (slots, notices) = (self.slots.repay() as u16, self.notices.repay() as u16);
        Grant { slots: slots.into(), notices: notices.into(), budget: self.budget.repay().into() }
    }

    /// Whether a packet should go even with no frame in it.
    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.slots.is_due(0) || self.notices.is_due(1) || self.budget.is_due(MOST_COST)
    }

    #[inline]
    pub(crate) fn note_packet(&mut self, grant: Grant) -> Result<(), Garbled> {
        self.slots.charge(1)?;
        self.slots.receive(grant.slots.get().into())?;
        self.notices.receive(grant.notices.get().into())?;
        self.budget.receive(grant.budget.get())
    }

    #[inline]
    pub(crate) fn note_notice(&mut self) -> Result<(), Garbled> {
        self.notices.charge(1)
    }

    #[inline]
    pub(crate) fn note_message(&mut self, cost: u32) -> Result<(), Garbled> {
        self.budget.charge(cost)
    }

    /// So many receives have been posted again.
    #[inline]
    pub(crate) fn free_slots(&mut self, count: u32) {
        self.slots.owed += count;
    }

    #[inline]
    pub(crate) fn free_notice(&mut self) {
        self.notices.owed += 1;
    }

    #[inline]
    pub(crate) fn free_budget(&mut self, cost: u32) {
        self.budget.owed += cost;
    }
}
