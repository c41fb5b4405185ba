//! unwedge: a container init for programs that fail without exiting.
#![no_main]

unwedge::entry_point!(unwedge::run);
