//! One direction of a connection, of which only the start of each message has to be in memory.

/// Room that a long statement needed is given back down to this.
const KEPT_CAPACITY: usize = 1 << 16;

#[derive(Default)]
pub struct Frames {
    buffer: Vec<u8>,
    start: usize,
    /// What is still to come of the message that was dealt with last.
    rest: usize,
    is_rest_dropped: bool,
}

impl Frames {
    pub fn push(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        let (rest, new) = bytes.split_at(self.rest.min(bytes.len()));
        self.rest -= rest.len();
        if !self.is_rest_dropped {
            out.extend_from_slice(rest);
        }
        self.buffer.drain(..std::mem::take(&mut self.start));
        if self.buffer.is_empty() {
            self.buffer.shrink_to(KEPT_CAPACITY);
        }
        self.buffer.extend_from_slice(new);
    }

    /// From the start of the next message on.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub fn is_within_message(&self) -> bool {
        self.rest > 0
    }

    /// Sends on the next message: what is here now, and the rest as it comes.
    pub fn pass(&mut self, length: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.unread()[..length.min(self.unread().len())]);
        self.skip(length);
        self.is_rest_dropped = false;
    }

    pub fn skip(&mut self, length: usize) {
        let here = length.min(self.unread().len());
        (self.start, self.rest, self.is_rest_dropped) = (self.start + here, length - here, true);
    }

    pub fn pass_all(&mut self, out: &mut Vec<u8>) {
        self.pass(self.unread().len(), out);
    }
}
