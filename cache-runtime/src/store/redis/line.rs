//! The callers who wait for a connection, in the order that they will be sent.

use std::sync::Arc;

use parking_lot::Mutex;

use super::groups::{GROUP, Group, Heft, Size};
use super::sheet::{Sheet, Ticket};
use super::trip::Request;
use crate::store::Keys;

/// One reader in so many goes to the line, to have those before it counted.
const STRIDE: usize = 8;
/// How many closed sheets a reader looks through for its key.
const LOOK_BACK: usize = 32;

enum Errand {
    Request(Request),
    Sheet(Box<Sheet>),
}

/// Where one thread's readers join a sheet. Two threads on one sheet are no faster than one.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Desk(Mutex<Option<Open>>);

struct Open {
    sheet: Box<Sheet>,
    /// How many of its callers the line knows of.
    counted: usize,
    most_keys: usize,
}

#[derive(Default)]
pub(super) struct Line {
    errands: Vec<Errand>,
    /// Those with an open sheet. The sheets count as last, so that no read passes an earlier write.
    desks: Vec<Arc<Desk>>,
    /// How many keys the last sheet came to.
    room: usize,
    pub(super) heft: Heft,
    callers: usize,
}

impl Desk {
    /// `None` if the reader has to go to the line.
    #[inline]
    pub(super) fn join(&self, keys: &Keys) -> Option<Ticket> {
        let mut open = self.0.lock();
        let open = open
            .as_mut()
            .filter(|open| keys.len() == 1 && !open.sheet.callers().is_multiple_of(STRIDE))?;
        open.join(keys)
    }
}

impl Open {
    #[inline]
    fn join(&mut self, keys: &Keys) -> Option<Ticket> {
        let (digest, has_room) = (keys.digest(), self.sheet.keys().len() < self.most_keys);
        self.sheet.share(keys, digest).or_else(|| has_room.then(|| self.sheet.add(keys, digest)))
    }

    fn newcomers(&mut self) -> usize {
        self.sheet.callers() - std::mem::replace(&mut self.counted, self.sheet.callers())
    }
}

impl Line {
    /// It may be a few short, but is zero only if nobody waits.
    pub(super) fn callers(&self) -> usize {
        self.callers
    }

    pub(super) fn push(&mut self, request: Request) {
        self.callers += 1;
        self.errands.push(Errand::Request(request));
    }

    pub(super) fn join_sheet(&mut self, desk: &Arc<Desk>, keys: &Keys) -> Ticket {
        let mut on_desk = desk.0.lock();
        if let Some(open) = on_desk.as_mut().filter(|open| open.sheet.callers() < GROUP)
            && let Some(ticket) = open.join(keys)
        {
            self.callers += open.newcomers();
            return ticket;
        }
        if let Some(ticket) = self.share_closed_sheet(keys) {
            return ticket;
        }
        let (mut sheet, most_keys) =
            (Box::new(Sheet::new(self.room)), self.heft.reads_in_a_group());
        let ticket = sheet.add(keys, keys.digest());
        match on_desk.replace(Open { sheet, counted: 1, most_keys }) {
            Some(full) => self.close(full),
            None => self.desks.push(desk.clone()),
        }
        self.callers += 1;
        ticket
    }

    /// Large values fill a sheet with a key or two, and are the most worth reading once.
    fn share_closed_sheet(&mut self, keys: &Keys) -> Option<Ticket> {
        self.heft.is_large().then_some(())?;
        let since_last_request = self.errands.iter_mut().rev().map_while(|errand| match errand {
            Errand::Sheet(sheet) => Some(sheet),
            Errand::Request(_) => None,
        });
        let digest = keys.digest();
        let ticket =
            since_last_request.take(LOOK_BACK).find_map(|sheet| sheet.share(keys, digest))?;
        self.callers += 1;
        Some(ticket)
    }

    pub(super) fn close_sheets(&mut self) {
        while let Some(desk) = self.desks.pop() {
            if let Some(open) = desk.0.lock().take() {
                self.close(open);
            }
        }
    }

    fn close(&mut self, mut open: Open) {
        self.callers += open.newcomers();
        self.room = open.sheet.keys().len().min(GROUP);
        self.errands.push(Errand::Sheet(open.sheet));
    }

    /// Takes the next group. It is larger than usual if the line must leave in `trips` or fewer.
    pub(super) fn take(&mut self, trips: usize) -> Group {
        self.close_sheets();
        let (least, mut group, mut count) = (self.callers.div_ceil(trips), Group::default(), 0);
        while let Some(errand) = self.errands.get(count) {
            let size = match (errand, self.errands[..count].last()) {
                // It shares the other's read, so a large value costs nothing more.
                (Errand::Request(request), Some(Errand::Request(before)))
                    if self.heft.is_large() && request.reads_as(before) =>
                {
                    Size::of_request(request, Heft::default())
                }
                _ if !group.size.wants_more(least) => break,
                (Errand::Request(request), _) => Size::of_request(request, self.heft),
                (Errand::Sheet(sheet), _) => Size::of_sheet(sheet, self.heft),
            };
            group.size.add(size);
            count += 1;
        }
        group.requests.reserve_exact(count);
        for errand in self.errands.drain(..count) {
            match errand {
                Errand::Request(request) => group.requests.push(request),
                Errand::Sheet(sheet) => group.sheets.push(*sheet),
            }
        }
        self.callers -= group.size.callers;
        if self.errands.is_empty() {
            self.errands.shrink_to(4 * GROUP);
        }
        group
    }
}
