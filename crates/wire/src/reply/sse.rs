//! Server-sent events.

use std::mem;

use bytes::Bytes;

use super::{Framer, OnEvent};
use crate::Error;

/// An event that lies within one chunk is passed on as a slice of it.
#[derive(Default)]
pub(crate) struct Sse {
    partial_line: Vec<u8>,
    name: Option<Bytes>,
    data_lines: Vec<Bytes>,
    after_carriage_return: bool,
}

impl Sse {
    /// `line` lies within `buffer`.
    fn line(&mut self, buffer: &Bytes, line: &[u8], on_event: OnEvent<'_>) -> Result<(), Error> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii).filter(|data| !data.is_empty()) {
            self.data_lines.push(buffer.slice_ref(data));
        }
        if let Some(name) = line.strip_prefix(b"event:") {
            self.name = Some(buffer.slice_ref(name.trim_ascii()));
        }
        if !line.is_empty() {
            return Ok(());
        }
        match (self.name.take(), self.data_lines.len()) {
            (_, 0) => Ok(()),
            (name, 1) => on_event(name, self.data_lines.remove(0)),
            (name, _) => on_event(name, mem::take(&mut self.data_lines).join(&b'\n').into()),
        }
    }

    fn end_partial_line(&mut self, rest: &[u8], on_event: OnEvent<'_>) -> Result<(), Error> {
        self.partial_line.extend_from_slice(rest);
        let line = Bytes::from(mem::take(&mut self.partial_line));
        self.line(&line, &line, on_event)
    }
}

impl Framer for Sse {
    fn push(&mut self, chunk: Bytes, on_event: OnEvent<'_>) -> Result<(), Error> {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', &chunk) {
            let line = &chunk[mem::replace(&mut start, end + 1)..end];
            let after_carriage_return = mem::replace(&mut self.after_carriage_return, chunk[end] == b'\r');
            if !self.partial_line.is_empty() {
                self.end_partial_line(line, on_event)?;
            } else if !(after_carriage_return && line.is_empty() && chunk[end] == b'\n') {
                self.line(&chunk, line, on_event)?;
            }
        }
        self.partial_line.extend_from_slice(&chunk[start..]);
        Ok(())
    }

    fn end(&mut self, on_event: OnEvent<'_>) -> Result<(), Error> {
        self.end_partial_line(b"", on_event)?;
        self.end_partial_line(b"", on_event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_gives_the_same_events() {
        let stream =
            "\u{feff}data: Łódź 🚲\r\n\r\n: comment\n\nevent: x\ndata:a\r\ndata: b\r\rdata:\n\ndata: last".as_bytes();
        for size in 1..=stream.len() {
            let mut events = Vec::new();
            let mut collect = |_, data| {
                events.push(data);
                Ok(())
            };
            let mut sse = Sse::default();
            stream.chunks(size).for_each(|chunk| sse.push(Bytes::copy_from_slice(chunk), &mut collect).unwrap());
            sse.end(&mut collect).unwrap();
            assert_eq!(events, ["Łódź 🚲", "a\nb", "last"], "in chunks of {size}");
        }
    }
}
