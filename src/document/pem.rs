//! PEM certificates and keys.
