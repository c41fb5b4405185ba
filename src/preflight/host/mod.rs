//! Rules about the machine: paths, certificates, ports and commands.
