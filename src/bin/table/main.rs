//! The `table` command.

mod allocator;

fn main() -> std::process::ExitCode {
    lakebed::cli::main(std::env::args_os().collect(), allocator::keep_little_spare).into()
}
