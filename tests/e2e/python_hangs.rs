//! python_hangs
