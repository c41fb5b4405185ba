//! node_hangs
