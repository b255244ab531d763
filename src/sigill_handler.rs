//! A build for one CPU dies of an illegal instruction on an older one. This says so.
//!
//! Asking the CPU first would not do: the code that asks, and llama.cpp's constructors, may use those instructions too.

const MESSAGE: &str = "error: this claw was built for a CPU with instructions that this one lacks; \
    build it here with scripts/install, or take a release archive\n";

// SAFETY: the loader calls each function in this section before `main`, and on Linux the lowest number first.
#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array.00101"))]
static WATCH: extern "C" fn() = watch;

extern "C" fn watch() {
    // SAFETY: no safe wrapper takes SIGILL, after which a program must not go on. This handler does not.
    unsafe { libc::signal(libc::SIGILL, explain as extern "C" fn(_) as libc::sighandler_t) };
}

extern "C" fn explain(_: libc::c_int) {
    // SAFETY: both may be called in a signal's handler, and the text is static.
    unsafe {
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(1);
    }
}
