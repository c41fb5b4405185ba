//! Checks that need no policy: values that merely look wrong.
