//! Flow control with one peer. The sender spends credits, and the receiver checks and returns them.
//!
//! Every packet needs a slot, which comes back as soon as the packet is read. A message needs an
//! envelope, a payload that nobody asked for needs budget, and a remote id needs a notice. Those come
//! back once the program has taken them. Other frames need only the slot, so they never wait for it.

use crate::types::wire::{EAGER, Garbled, Grant, NOTICES, SLOTS, envelopes};

/// One kind of credit.
pub(crate) struct Account {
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
    pub(crate) fn new(granted: u32, limit: u32) -> Self {
        Self { spendable: granted, granted, allowed: limit, limit, owed: 0 }
    }

    #[inline]
    pub(crate) fn has(&self, cost: u64) -> bool {
        u64::from(self.spendable) >= cost
    }

    /// Whether it has that much once everything has come back.
    pub(super) fn can_have(&self, cost: u64) -> bool {
        u64::from(self.granted) >= cost
    }

    #[inline]
    pub(crate) fn spend(&mut self, cost: u64) {
        self.spendable -= cost as u32;
    }

    /// The peer has spent so much.
    #[inline]
    pub(crate) fn charge(&mut self, cost: u64) -> Result<(), Garbled> {
        let left = u64::from(self.allowed).checked_sub(cost);
        self.allowed = left.ok_or(Garbled("it overspent its credits"))? as u32;
        Ok(())
    }

    /// What the peer was charged is free again.
    #[inline]
    pub(crate) fn free(&mut self, cost: u64) {
        self.owed += cost as u32;
    }

    /// The limit, if the program has yet to take all that it allows.
    pub(super) fn filled_limit(&self) -> Option<u32> {
        (self.allowed + self.owed == 0).then_some(self.limit)
    }

    #[inline]
    pub(crate) fn receive(&mut self, returned: u32) -> Result<(), Garbled> {
        let sum = self.spendable.checked_add(returned).filter(|sum| *sum <= self.granted);
        self.spendable = sum.ok_or(Garbled("it returned credits that it never got"))?;
        Ok(())
    }

    #[inline]
    pub(crate) fn owed(&self) -> u32 {
        self.owed
    }

    #[inline]
    pub(crate) fn repay(&mut self, most: u32) -> u32 {
        let paid = self.owed.min(most);
        (self.allowed, self.owed) = (self.allowed + paid, self.owed - paid);
        paid
    }

    /// Whether enough has gathered, or the peer may be waiting for however little has.
    #[inline]
    fn is_due(&self, most_cost: u32) -> bool {
        self.owed > 0 && (self.owed >= self.limit / 2 || self.allowed < most_cost)
    }
}

pub(super) struct Credits {
    pub(super) slots: Account,
    pub(super) notices: Account,
    pub(super) envelopes: Account,
    pub(super) budget: Account,
    /// Whether the slots that are kept back may be spent.
    pub(super) is_parting: bool,
}

impl Credits {
    /// Until the peer has given its terms, no message can be sent.
    pub(super) fn new(own_budget: u32) -> Self {
        Self {
            slots: Account::new(SLOTS as u32, SLOTS as u32),
            notices: Account::new(NOTICES, NOTICES),
            envelopes: Account::new(0, envelopes(own_budget)),
            budget: Account::new(0, own_budget),
            is_parting: false,
        }
    }

    pub(super) fn grant(&mut self, their_budget: u32) {
        for (account, granted) in
            [(&mut self.envelopes, envelopes(their_budget)), (&mut self.budget, their_budget)]
        {
            (account.spendable, account.granted) = (granted, granted);
        }
    }

    /// One slot is kept for the goodbye, so that a close never looks like a loss. Another is kept for a
    /// packet that returns some, so both sides can never be without.
    #[inline]
    pub(super) fn has_slot(&self) -> bool {
        self.slots.spendable > if self.is_parting { 0 } else { 1 + u32::from(self.slots.owed == 0) }
    }

    /// Spends a slot on a packet, and returns what that packet gives back.
    #[inline]
    pub(super) fn spend_slot(&mut self, with_envelopes: bool) -> Grant {
        self.slots.spend(1);
        let most_envelopes = if with_envelopes { u16::MAX.into() } else { 0 };
        Grant {
            slots: self.slots.repay(u8::MAX.into()) as u8,
            notices: self.notices.repay(u8::MAX.into()) as u8,
            envelopes: (self.envelopes.repay(most_envelopes) as u16).into(),
            budget: self.budget.repay(u32::MAX).into(),
        }
    }

    /// How many more slots must be free for a packet to go for them alone.
    #[inline]
    pub(super) fn slots_until_due(&self) -> usize {
        (SLOTS / 4).saturating_sub(self.slots.owed as usize)
    }

    /// Whether a packet should go even with no frame in it.
    #[inline]
    pub(super) fn is_due(&self) -> bool {
        self.slots_until_due() == 0
            || self.notices.is_due(1)
            || self.envelopes.is_due(1)
            || self.budget.is_due(EAGER as u32)
    }

    #[inline]
    pub(super) fn note_packet(&mut self, grant: Grant) -> Result<(), Garbled> {
        self.slots.charge(1)?;
        self.slots.receive(grant.slots.into())?;
        self.notices.receive(grant.notices.into())?;
        self.envelopes.receive(grant.envelopes.get().into())?;
        self.budget.receive(grant.budget.get())
    }
}
