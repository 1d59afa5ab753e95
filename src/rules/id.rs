//! The names of stored rows, and the hashing behind them. Both are part of the stored format.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

/// The first half of a SHA-256 hash.
///
/// It is cut because every stored byte is paid for millions of times. Matching someone else's
/// digest still takes 2^128 tries.
pub type Digest = [u8; 16];

/// Hashes a list of parts. Each part is preceded by its length, so that no two lists hash alike.
#[derive(Clone, Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Digest {
        let mut hasher = Self::default();
        for part in parts {
            hasher.part(part);
        }
        hasher.finish()
    }

    pub fn part(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.count(bytes.len());
        self.more(bytes)
    }

    /// Adds bytes to a part whose whole length was given to [`Hasher::count`].
    pub fn more(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.update(bytes);
        self
    }

    /// Marks how many bytes or parts follow.
    ///
    /// Four bytes are enough, since the ceiling on `limits.request` keeps everything below 4 GiB.
    pub fn count(&mut self, count: usize) -> &mut Self {
        self.0.update((count as u32).to_le_bytes());
        self
    }

    pub fn finish(self) -> Digest {
        let hash = self.0.finalize();
        std::array::from_fn(|i| hash[i])
    }
}

/// What a row holds. The number is the first byte of its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Facts about the store itself.
    Meta = 0,
    /// The record of an API request.
    Record = 1,
    /// The record of a webhook event.
    Event = 2,
    Order = 3,
    /// Leads to a record, as from a key and a fingerprint, or from the variant of an event.
    Guard = 4,
    /// What only operators read: a timeline, an index, an archived event, or the totals.
    History = 5,
}

/// The name of a row.
///
/// It has three parts: the kind, a short hash of the key alone, and a hash of the key with its
/// owner. The middle part lets an operator search by key without knowing the owner.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id([u8; Id::LEN]);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an id, which has {digits} hex digits; `find` searches by key", digits = 2 * Id::LEN)]
pub struct InvalidId(String);

impl Id {
    pub const LEN: usize = Self::PREFIX_LEN + size_of::<Digest>();
    /// The length of the part that does not depend on the owner.
    const PREFIX_LEN: usize = 7;
    /// The row that ties a store to its secret and its client rules.
    pub const HEADER: Self = Self([Kind::Meta as u8; Self::LEN]);
    /// The row that holds the rules which the store remembers.
    pub const RULE_HISTORY: Self = {
        let mut id = Self::HEADER.0;
        id[Self::LEN - 1] = 1;
        Self(id)
    };
    /// The row that lists the proxies which run on the store.
    pub const FLEET: Self = {
        let mut id = Self::HEADER.0;
        id[Self::LEN - 1] = 2;
        Self(id)
    };
    /// The row that holds what all instances have counted.
    pub const TOTALS: Self = Self::of_history(1);
    /// The row that lists the clients which have used keys lately.
    pub const OWNERS: Self = Self::of_history(2);
    /// The timeline of operators' latest actions.
    pub const ACTIONS: Self = Self::of_history(3);

    const fn of_history(number: u8) -> Self {
        let mut id = [0; Self::LEN];
        id[0] = Kind::History as u8;
        id[Self::LEN - 1] = number;
        Self(id)
    }

    /// `owner` is the space within which keys are unique: a client, or a webhook endpoint.
    pub fn new<P: AsRef<[u8]>>(
        kind: Kind,
        owner: &Digest,
        key: impl IntoIterator<Item = P>,
    ) -> Self {
        let key = Hasher::of(key);
        let mut id = [kind as u8; Self::LEN];
        id[1..Self::PREFIX_LEN].copy_from_slice(&key[..Self::PREFIX_LEN - 1]);
        id[Self::PREFIX_LEN..].copy_from_slice(&Hasher::of([owner, &key]));
        Self(id)
    }

    /// The bytes with which every owner's id for this key starts.
    pub fn prefix<P: AsRef<[u8]>>(kind: Kind, key: impl IntoIterator<Item = P>) -> Vec<u8> {
        let id = Self::new(kind, &Digest::default(), key);
        id.0[..Self::PREFIX_LEN].to_vec()
    }

    /// The part of this id that [`Id::prefix`] gives for its key.
    pub fn key_prefix(&self) -> &[u8] {
        &self.0[..Self::PREFIX_LEN]
    }

    /// The id of an order. Orders have no owner, since a checkout and a webhook must name the same one.
    pub fn order<P: AsRef<[u8]>>(name: impl IntoIterator<Item = P>) -> Self {
        Self::new(Kind::Order, &Digest::default(), name)
    }

    /// The id of the hop that follows a redirect under this id. It starts alike, so `find` lists both.
    pub fn next_hop(&self) -> Self {
        let mut id = self.0;
        id[Self::PREFIX_LEN..].copy_from_slice(&Hasher::of([&self.digest()[..], b"next hop"]));
        Self(id)
    }

    /// The id of a further variant of the event under this id. It differs only in its last byte, so
    /// that `find` lists both, and [`Id::is_same_event`] needs nothing else.
    pub fn of_variant(&self, number: u8) -> Self {
        let mut id = self.0;
        id[Self::LEN - 1] ^= number;
        Self(id)
    }

    /// Whether both ids are of one event, in whichever of its variants.
    pub fn is_same_event(&self, other: Self) -> bool {
        self.0[..Self::LEN - 1] == other.0[..Self::LEN - 1]
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let id: [u8; Self::LEN] = bytes.try_into().ok()?;
        if id[0] > Kind::History as u8 {
            return None;
        }
        Some(Self(id))
    }

    pub fn as_bytes(&self) -> &[u8; Self::LEN] {
        &self.0
    }

    pub fn kind(&self) -> Kind {
        match self.0[0] {
            1 => Kind::Record,
            2 => Kind::Event,
            3 => Kind::Order,
            4 => Kind::Guard,
            5 => Kind::History,
            _ => Kind::Meta,
        }
    }

    /// The part that depends on both the owner and the key.
    pub fn digest(&self) -> Digest {
        std::array::from_fn(|i| self.0[Self::PREFIX_LEN + i])
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Id {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let bytes = hex::decode(text.trim()).unwrap_or_default();
        Self::from_bytes(&bytes).ok_or_else(|| InvalidId(text.to_owned()))
    }
}
