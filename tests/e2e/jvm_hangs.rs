//! jvm_hangs
