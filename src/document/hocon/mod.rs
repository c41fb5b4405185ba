//! HOCON, as Lightbend Config 1.4.3 reads it.
