//! The time by which old data is deleted.
//!
//! A system clock can be far ahead for a moment, and a deletion cannot be taken back. This clock follows the system's,
//! except that it believes a jump forward only once the new time has lasted for an hour.

use parking_lot::Mutex;
use toolgate_wire::Error;

use crate::db::Db;
use crate::time::{self, HOUR};
use crate::usage;

/// The sweeper reads the clock every few seconds, so a longer step than this is a jump.
const MAX_STEP: i64 = 60;
const BELIEVED_AFTER: i64 = HOUR;

pub(crate) struct ExpiryClock(Mutex<State>);

/// All in seconds.
struct State {
    believed: i64,
    last_reading: i64,
    since_last_jump: i64,
}

impl ExpiryClock {
    /// The system clock may be wrong already, so the time since the newest run counts as a jump.
    pub fn start(db: &mut Db) -> Result<Self, Error> {
        let now = time::now();
        let believed = usage::end_of_last_busy_hour(db)?.map_or(now, |end| end.min(now));
        Ok(Self(Mutex::new(State { believed, last_reading: now, since_last_jump: 0 })))
    }

    /// Seconds since 1970. It is never ahead of the system clock.
    pub fn now(&self) -> i64 {
        let mut state = self.0.lock();
        state.advance(time::now())
    }
}

impl State {
    fn advance(&mut self, reading: i64) -> i64 {
        let step = reading - std::mem::replace(&mut self.last_reading, reading);
        if step.abs() > MAX_STEP {
            self.since_last_jump = 0;
        } else {
            self.since_last_jump += step;
            self.believed += step;
        }
        self.believed = if self.since_last_jump >= BELIEVED_AFTER { reading } else { self.believed.min(reading) };
        self.believed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::DAY;

    const AHEAD: i64 = 40 * DAY;

    fn steady_at(now: i64) -> State {
        State { believed: now, last_reading: now, since_last_jump: DAY }
    }

    #[test]
    fn a_short_jump_forward_is_never_believed() {
        let mut clock = steady_at(100);
        let readings = [102, AHEAD + 104, AHEAD + 106, 108, 110];
        assert_eq!(readings.map(|reading| clock.advance(reading)), [102, 102, 104, 104, 106]);
    }

    #[test]
    fn a_jump_forward_is_believed_after_an_hour() {
        let mut clock = steady_at(0);
        assert!((0..HOUR).step_by(2).all(|second| clock.advance(AHEAD + second) == second));
        assert_eq!(clock.advance(AHEAD + HOUR), AHEAD + HOUR);
    }

    #[test]
    fn a_jump_back_is_followed_at_once() {
        assert_eq!(steady_at(AHEAD).advance(7), 7);
    }
}
