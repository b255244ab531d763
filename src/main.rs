#[cfg(all(unix, not(feature = "portable")))]
mod sigill_handler;

fn main() -> std::process::ExitCode {
    claw::cli::main()
}
