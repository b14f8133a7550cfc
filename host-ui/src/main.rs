//! The `papr-desktop` program: it opens the window.

use std::{path::PathBuf, process::ExitCode};

use papr_desktop::App;

const USAGE: &str =
    "Usage: papr-desktop [FOLDER]\n\nOpens Papr's window on that project, or on the last one.";

fn main() -> ExitCode {
    papr_sandbox::helper_main();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let folder = match arguments.as_slice() {
        [] => None,
        [flag] if flag == "-h" || flag == "--help" => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        [flag] if flag == "-V" || flag == "--version" => {
            println!("papr-desktop {}", env!("CARGO_PKG_VERSION"));
            return ExitCode::SUCCESS;
        }
        [folder] if !folder.as_encoded_bytes().starts_with(b"-") => Some(PathBuf::from(folder)),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match run(folder) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("papr-desktop: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(folder: Option<PathBuf>) -> Result<(), Box<dyn std::error::Error>> {
    let start = papr_desktop::Start::read(folder)?;
    let viewport = egui::ViewportBuilder::default()
        .with_title("Papr")
        .with_app_id("papr")
        .with_icon(egui::IconData::default())
        .with_inner_size(start.window_size())
        .with_min_inner_size([440.0, 420.0]);
    let options = eframe::NativeOptions { viewport, ..Default::default() };
    let create: eframe::AppCreator = Box::new(|creation| {
        papr_desktop::install_theme(&creation.egui_ctx);
        Ok(Box::new(App::new(&creation.egui_ctx, start)?))
    });
    Ok(eframe::run_native("Papr", options, create)?)
}
