//! The code of the `unwedge` program, shared with its fuzz targets. **It is no public API**: any
//! release may change any of it. The manual and `docs/architecture.md` describe the program.
#![doc(hidden)]

mod cli;
#[cfg(feature = "cluster")]
mod cluster;
mod commands;
mod diagnose;
mod document;
mod fault;
mod kube;
mod lifecycle;
mod policy;
mod preflight;
mod report;
mod supervise;
mod sys;
mod text;
mod types;

use cli::Request;
#[cfg(feature = "cluster")]
pub use cluster::run as run_kubectl_plugin;
pub use sys::entry::Invocation;

/// The fuzz targets reach into the layers. In any other build those are private, so that dead code is found.
#[cfg(fuzzing)]
pub mod internals {
    macro_rules! expose {
        ($($layer:ident)*) => { $(pub mod $layer { pub use crate::$layer::*; })* };
    }
    expose!(cli diagnose document kube lifecycle policy supervise sys);
}

/// Runs the `unwedge` program, and returns its exit code.
pub fn run(invocation: Invocation) -> u8 {
    report::log::route_panics();
    let (request, settings) = cli::parse(&invocation);
    let done = request.and_then(|request| match request {
        Request::Run(command) => commands::run(&invocation, &settings, command),
        Request::Bypass(command) => Ok(commands::bypass(&invocation, &settings, command)),
        Request::Check(options) => commands::check(&invocation, &settings, &options),
        Request::Show(file) => commands::show(&invocation, &file),
        Request::Explain(subject, format) => commands::explain(&invocation, &subject, format),
        Request::Install(directory) => commands::install(&invocation, &directory),
        Request::Inject(options) => commands::inject(&invocation, &settings, &options),
        Request::Watch(target) => commands::watch(&invocation, &settings, &target),
        Request::Draft(file) => commands::draft(&invocation, file.as_ref()),
        Request::DraftFlags(path) => commands::draft_flags(&invocation, &path),
        Request::Manual(topic) => Ok(commands::print(&invocation, &commands::page(&topic)?)),
        Request::Reply(reply) => Ok(commands::reply(&invocation, &reply)),
        Request::Print(text) => Ok(commands::print(&invocation, &text)),
    });
    done.unwrap_or_else(|mistake| commands::refuse_usage(&settings, mistake.without_variables(&invocation.args)))
}
