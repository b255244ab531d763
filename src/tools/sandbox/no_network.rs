//! A stub for systems on which a command has no private network.

pub enum Network {}

impl Network {
    pub fn of(_process: u32) -> Option<Self> {
        None
    }

    pub fn listening_port(&self) -> Option<u16> {
        match *self {}
    }
}
