//! The configuration rows of the field cases, and their healthy look-alikes.
