//! What the project's chats have spent: in all, and each as a bar.

use egui::{Color32, Rect, Ui, vec2};
use lucide_icons::Icon;
use papr_protocol::{SessionInfo, Usage};
use papr_terminal::words;

use crate::{
    project,
    theme::{self, colors},
    widgets,
};

const CHATS: usize = 20;

pub fn show(ui: &mut Ui, sessions: &[SessionInfo]) {
    let (colors, mut total) = (colors(ui), Usage::default());
    sessions.iter().for_each(|session| total += session.usage);
    if total.input == 0 {
        return widgets::empty(
            ui,
            Icon::ChartBar,
            "Nothing spent yet",
            "The tokens and cost of this project's chats show here.",
        );
    }
    let cached = format!("{}%", total.cache_read * 100 / total.input);
    let about = if total.estimated { "~" } else { "" };
    let figures = [
        ("Tokens in", about.to_owned() + &words::count(total.input)),
        ("From the cache", cached),
        ("Tokens out", about.to_owned() + &words::count(total.output)),
        ("Cost", if total.cost > 0.0 { words::dollars(total.cost) } else { "—".into() }),
    ];
    ui.columns(figures.len(), |columns| {
        for (ui, (name, figure)) in columns.iter_mut().zip(figures) {
            ui.spacing_mut().item_spacing.y = 2.0;
            widgets::caption(ui, name);
            widgets::short(ui, figure, theme::strong(theme::TITLE), colors.text);
        }
    });
    ui.add_space(12.0);
    super::section(ui, "The largest chats that are not archived");
    let kinds = [("Cached", colors.teal), ("In", colors.accent), ("Out", colors.amber)];
    ui.horizontal(|ui| {
        for (name, color) in kinds {
            let (_, rect) = ui.allocate_space(vec2(8.0, 8.0));
            ui.painter().rect_filled(rect, 2, color);
            widgets::caption(ui, name);
        }
    });
    let size = |session: &SessionInfo| session.usage.input + session.usage.output;
    let mut largest: Vec<_> = sessions.iter().collect();
    largest.sort_by_key(|session| std::cmp::Reverse(size(session)));
    let most = largest.first().map_or(1, |session| size(session));
    ui.spacing_mut().item_spacing.y = 0.0;
    for session in largest.into_iter().take(CHATS) {
        let usage = &session.usage;
        widgets::ends(
            ui,
            |ui| drop(widgets::caption(ui, words::usage(usage))),
            |ui, ()| {
                widgets::short(
                    ui,
                    project::title(session),
                    theme::regular(theme::TEXT),
                    colors.text,
                );
            },
        );
        let parts = [usage.cache_read, usage.input.saturating_sub(usage.cache_read), usage.output];
        bar(
            ui,
            parts
                .into_iter()
                .zip(kinds)
                .map(|(count, (_, color))| (count as f32 / most as f32, color)),
        );
        ui.add_space(8.0);
    }
}

fn bar(ui: &mut Ui, shares: impl Iterator<Item = (f32, Color32)>) {
    let (_, whole) = ui.allocate_space(vec2(ui.available_width(), 6.0));
    ui.painter().rect_filled(whole, 1, colors(ui).hover);
    shares.fold(whole.min, |start, (share, color)| {
        let part = Rect::from_min_size(start, vec2(whole.width() * share, whole.height()));
        ui.painter().rect_filled(part, 1, color);
        part.right_top()
    });
}
