//! Where a run is, as somebody outside sees it.

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Stage {
    /// No program runs yet: preflight, a wait for a dependency, or a sidecar's wait for its target.
    #[default]
    Waiting,
    Starting,
    Standby,
    Ready,
    /// It logged a fatal line, and has time to recover.
    Failing,
    /// It was asked to stop, or has ended.
    Stopping,
    /// It began to stop by itself.
    Exiting,
    /// A verdict stands.
    Wedged,
    BackingOff,
}

impl Stage {
    pub const ALL: [(Self, &str); 9] = [
        (Self::Waiting, "waiting"),
        (Self::Starting, "starting"),
        (Self::Standby, "standby"),
        (Self::Ready, "ready"),
        (Self::Failing, "failing"),
        (Self::Stopping, "stopping"),
        (Self::Exiting, "exiting"),
        (Self::Wedged, "wedged"),
        (Self::BackingOff, "backing-off"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn is_live(self) -> bool {
        !matches!(self, Self::Exiting | Self::Wedged | Self::BackingOff)
    }
}
