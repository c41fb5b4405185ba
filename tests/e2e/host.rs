//! Host rules and `--wait-for`.
