//! The names of the system calls that a thread can block in. Their numbers vary by architecture.

use std::ffi::c_long;

macro_rules! calls {
    ($($constant:ident)*) => { &[$((libc::$constant, stringify!($constant))),*] };
}

const EVERYWHERE: &[(c_long, &str)] = calls! {
    SYS_read SYS_readv SYS_pread64 SYS_preadv SYS_write SYS_writev SYS_pwrite64 SYS_pwritev SYS_splice SYS_openat
    SYS_close SYS_ioctl SYS_flock SYS_fcntl SYS_fsync SYS_fdatasync SYS_sync SYS_syncfs SYS_msync SYS_getdents64
    SYS_newfstatat SYS_statx SYS_statfs SYS_getrandom SYS_accept SYS_accept4 SYS_connect SYS_recvfrom SYS_recvmsg
    SYS_recvmmsg SYS_sendto SYS_sendmsg SYS_sendmmsg SYS_ppoll SYS_pselect6 SYS_epoll_pwait SYS_epoll_pwait2
    SYS_io_getevents SYS_io_uring_enter SYS_futex SYS_nanosleep SYS_clock_nanosleep SYS_restart_syscall SYS_wait4
    SYS_waitid SYS_rt_sigtimedwait SYS_rt_sigsuspend SYS_semop SYS_semtimedop SYS_msgrcv SYS_msgsnd
    SYS_mq_timedreceive SYS_mq_timedsend SYS_clone SYS_clone3 SYS_execve SYS_exit SYS_exit_group SYS_mount SYS_umount2
    SYS_sched_yield
};

#[cfg(target_arch = "x86_64")]
const OLDER: &[(c_long, &str)] = calls! { SYS_open SYS_creat SYS_stat SYS_lstat SYS_poll SYS_select SYS_epoll_wait SYS_pause SYS_vfork SYS_sendfile };

#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[(c_long, &str)] = &[];

pub fn name(number: c_long) -> Option<&'static str> {
    EVERYWHERE.iter().chain(OLDER).find(|(known, _)| *known == number)?.1.strip_prefix("SYS_")
}
