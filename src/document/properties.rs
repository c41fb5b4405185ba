//! Java properties.
