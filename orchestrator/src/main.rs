fn main() -> std::process::ExitCode {
    ci_run::main()
}
