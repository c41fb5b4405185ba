//! kubectl-unwedge: whatever talks to a registry or to an API server, so that the init links no such client.

fn main() -> std::process::ExitCode {
    unwedge::run_kubectl_plugin().into()
}
