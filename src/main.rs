fn main() -> std::process::ExitCode {
    claw::cli::main()
}
