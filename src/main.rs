fn main() -> std::process::ExitCode {
    orderly::run()
}
