//! unwedge: a container init for programs that fail without exiting.
//!
//! Data flows one way: [`cli`] yields a [`policy`], [`preflight`] holds the environment against it,
//! [`supervise`] runs the child with [`lifecycle`] and [`diagnose`], and [`report`] tells the outcome.
#![cfg_attr(not(test), no_main)]

mod cli;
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

use cli::Request;

/// Arguments in, exit code out. [`sys`] calls it in place of Rust's usual `main`.
fn run(invocation: sys::Invocation) -> u8 {
    report::log::route_panics();
    let (request, settings) = cli::parse(&invocation);
    let done = request.and_then(|request| match request {
        Request::Run(command) => commands::run(&invocation, &settings, command),
        Request::Bypass(command) => Ok(commands::bypass(&invocation, &settings, command)),
        Request::Check(options) => commands::check(&invocation, &settings, &options),
        Request::Show(file) => commands::show(&invocation, &file),
        Request::Explain(pid, format) => commands::explain(&invocation, pid, format),
        Request::Install(directory) => commands::install(&invocation, &directory),
        Request::Inject(options) => commands::inject(&invocation, &settings, &options),
        Request::Watch(target) => commands::watch(&invocation, &settings, &target),
        Request::Draft(file) => commands::draft(&invocation, file.as_ref()),
        Request::Manual(topic) => Ok(commands::print(&invocation, &commands::page(&topic)?)),
        Request::Reply(reply) => Ok(commands::reply(&invocation, &reply)),
        Request::Print(text) => Ok(commands::print(&invocation, &text)),
    });
    done.unwrap_or_else(|mistake| commands::refuse_usage(&settings, mistake.without_variables(&invocation.args)))
}
