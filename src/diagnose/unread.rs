//! Ruby and .NET, whose stacks are not read. Their native stacks show only the runtime, and its own threads
//! wait in ways that would pass for a cause. So only what the kernel knows of the program's threads is kept.

use super::budget::Budget;
use super::runtime::{Explanation, Runtime};
use super::target::Target;
use super::{Process, Scope, Situation, State, Thread, Wait};

/// How the names of .NET's own threads begin. Before .NET 7, most of them have no name.
const DOTNET_SERVICES: [&str; 10] = [
    ".NET Finalizer",
    ".NET EventPipe",
    ".NET Debug",
    ".NET Synch",
    ".NET Tiered",
    ".NET SigHandler",
    ".NET Signal",
    ".NET File Watch",
    ".NET BGC",
    ".NET Server GC",
];

pub struct Ruby;

impl Runtime for Ruby {
    const KIND: &str = "ruby";
    const NAME: &str = "Ruby";
    const HAS_SCHEDULER: bool = true;

    fn recognise(target: &Target) -> Option<Self> {
        target.images.executable()?.mentions("ruby_run_node", target.deadline).then_some(Self)
    }

    fn inspect(self, _: &Target, process: &mut Process, _: &Scope, _: &Budget) {
        mark::<Self>(process, |_| false);
    }

    fn explain(process: &Process, _: &Situation) -> Option<Explanation> {
        explain::<Self>(process)
    }
}

pub struct DotNet;

impl Runtime for DotNet {
    const KIND: &str = "dotnet";
    const NAME: &str = ".NET";
    const HAS_SCHEDULER: bool = true;

    fn recognise(target: &Target) -> Option<Self> {
        // A program that was published as a single file has the runtime linked in.
        let is_linked_in =
            || target.images.executable().is_some_and(|it| it.mentions("DotNetRuntimeInfo", target.deadline));
        (target.images.has("libcoreclr.so") || is_linked_in()).then_some(Self)
    }

    fn inspect(self, _: &Target, process: &mut Process, _: &Scope, _: &Budget) {
        mark::<Self>(process, |thread| {
            let awaits_a_tool = match &thread.wait {
                Some(Wait::Fifo { path, .. }) => path.contains("clr-debug-pipe"),
                Some(Wait::Socket(socket)) => socket.address.contains("dotnet-diagnostic"),
                _ => false,
            };
            awaits_a_tool || DOTNET_SERVICES.iter().any(|start| thread.name.starts_with(start))
        });
    }

    fn explain(process: &Process, _: &Situation) -> Option<Explanation> {
        explain::<Self>(process)
    }
}

/// Marks as idle each sleeping thread that serves the runtime, or whose wait only the runtime could name.
fn mark<R: Runtime>(process: &mut Process, is_service: impl Fn(&Thread) -> bool) {
    process.runtime = Some(R::info(None));
    process.missing.push(format!("its {} stacks, which are not read", R::NAME));
    let pid = process.pid;
    for thread in &mut process.threads {
        let is_inside = match &thread.wait {
            None | Some(Wait::Futex | Wait::Sleep | Wait::Signal | Wait::Events { .. }) => true,
            // The runtime wakes its threads through a pipe of its own.
            Some(Wait::Pipe { path: None, is_writing: false, others, .. }) => others.iter().any(|it| it.pid == pid),
            Some(_) => thread.is_in_epoll(),
        };
        thread.is_idle = matches!(thread.state, State::Sleeping | State::Running) && (is_inside || is_service(thread));
    }
}

fn explain<R: Runtime>(process: &Process) -> Option<Explanation> {
    let is_all_inside = process.threads.iter().all(|thread| thread.is_idle || thread.state == State::Exited);
    let text = || format!("{process} waits inside {}, and the kernel cannot tell for what", R::NAME);
    is_all_inside.then(|| Explanation::complete(text(), vec![process.pid]))
}
