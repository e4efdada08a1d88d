//! Follows a JSON object as it arrives, to know when it has ended.

use std::mem;

#[derive(Default)]
pub(crate) struct Brackets {
    began: bool,
    depth: usize,
    in_string: bool,
    escaping: bool,
}

impl Brackets {
    pub fn scan(&mut self, fragment: &str) {
        for byte in fragment.bytes() {
            match byte {
                _ if mem::take(&mut self.escaping) => {}
                b'\\' => self.escaping = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => (self.began, self.depth) = (true, self.depth + 1),
                b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    pub fn is_open(&self) -> bool {
        self.depth > 0
    }

    pub fn closed(&self) -> bool {
        self.began && self.depth == 0
    }
}
