//! Drives the window by its accessibility labels, against the real kernel and the scripted model.
//!
//! A kernel finds its folders through the environment, so each test runs in a process of its own.

#![allow(clippy::unwrap_used)]

mod chats;
mod desk;
mod repository;
mod turns;

use std::process::ExitCode;

use papr_test_kit::Papr;

const CHOSEN: &str = "PAPR_DESKTOP_TEST";

type Test = (&'static str, fn());

#[macro_export]
macro_rules! tests {
    ($(fn $name:ident() $body:block)*) => {
        $(fn $name() $body)*
        pub const TESTS: &[$crate::Test] = &[$((stringify!($name), $name)),*];
    };
}

fn main() -> ExitCode {
    papr_sandbox::helper_main();
    let tests = [turns::TESTS, chats::TESTS, repository::TESTS].concat();
    if let Ok(chosen) = std::env::var(CHOSEN) {
        tests.iter().find(|(name, _)| *name == chosen).unwrap().1();
        return ExitCode::SUCCESS;
    }
    let filters: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let (mut passed, mut failed) = (0, 0);
    for (name, _) in tests {
        if !filters.is_empty() && !filters.iter().any(|filter| name.contains(filter)) {
            continue;
        }
        let output = Papr::new(std::env::current_exe().unwrap()).env(CHOSEN, name).run(&[]);
        if output.code == 0 {
            println!("test {name} ... ok");
            passed += 1;
        } else {
            println!("test {name} ... FAILED\n{output}");
            failed += 1;
        }
    }
    println!("\ntest result: {passed} passed; {failed} failed\n");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
