//! Where a message is written, with its images, and the queue of those that wait.

use std::{io::Cursor, path::Path, sync::Arc};

use egui::{
    ColorImage, EventFilter, Frame, Id, Key, KeyboardShortcut, Margin, Modifiers, ScrollArea,
    Stroke, TextEdit, Ui, text::CCursor,
};
use lucide_icons::Icon;
use papr_protocol::{
    Error, Mode, Part, Result, Status,
    request::{Cancel, Prompt},
};
use papr_terminal::{attach, words};

use super::{completion::Completion, menus::Menus};
use crate::{
    link::{Link, Task},
    theme::{self, colors},
    widgets::{self, Button, Row},
};

const QUEUE_ROWS: usize = 3;

/// With its name.
type Image = (String, Part);

#[derive(Default)]
pub struct Composer {
    pub text: String,
    images: Vec<Image>,
    attaching: Vec<Task<Image>>,
    /// What was sent comes back if the kernel refuses it.
    sending: Vec<(Task<()>, String, Vec<Image>)>,
    stopping: Task<Vec<String>>,
    completion: Completion,
    menus: Menus,
    /// As a byte of the text.
    cursor: usize,
    /// The cursor was moved from here, and the field has yet to follow.
    has_moved: bool,
    pub wants_focus: bool,
}

pub fn prompt(status: &Status, content: Vec<Part>, steer: bool) -> Prompt {
    Prompt { session: status.session.id.clone(), content, steer, output_schema: None }
}

impl Composer {
    /// Adds text after what is there, so that nothing typed is lost.
    pub fn offer(&mut self, text: &str) {
        if !self.text.contains(text) {
            self.text += if self.text.is_empty() { "" } else { "\n\n" };
            self.text += text;
        }
        (self.cursor, self.has_moved, self.wants_focus) = (self.text.len(), true, true);
    }

    /// Adds a mention to the last line, or several lines as a paragraph.
    pub fn insert(&mut self, text: &str) {
        self.text.truncate(self.text.trim_end().len());
        if !self.text.is_empty() {
            self.text += if text.contains('\n') { "\n\n" } else { " " };
        }
        self.text += text;
        self.offer("");
    }

    pub fn poll(&mut self, link: &Link) {
        for (mut task, text, images) in std::mem::take(&mut self.sending) {
            match task.take() {
                None => self.sending.push((task, text, images)),
                Some(Ok(())) => {}
                Some(Err(error)) => {
                    link.worker.report(&error);
                    self.offer(&text);
                    self.images.extend(images);
                }
            }
        }
        for result in self.attaching.iter_mut().filter_map(Task::take) {
            self.images.extend(result.inspect_err(|error| link.worker.report(error)));
        }
        self.attaching.retain(Task::is_running);
        match self.stopping.take() {
            Some(Ok(queued)) => queued.iter().for_each(|text| self.offer(text)),
            Some(Err(error)) => link.worker.report(&error),
            None => {}
        }
    }

    /// Tells whether a message was sent.
    pub fn show(&mut self, ui: &mut Ui, link: &Link, status: &Status) -> bool {
        let (colors, id) = (colors(ui), ui.make_persistent_id("message"));
        let has_focus =
            ui.memory(|memory| memory.has_focus(id)) && !egui::Popup::is_any_open(ui.ctx());
        self.take_files(ui, link, has_focus);
        let key = |ui: &Ui, modifiers, key| has_focus && widgets::take_key(ui, modifiers, key);
        if has_focus && let Some(cursor) = self.completion.take_keys(ui, &mut self.text) {
            (self.cursor, self.has_moved) = (cursor, true);
        }
        let steers = key(ui, Modifiers::COMMAND, Key::Enter);
        let mut sends = steers || key(ui, Modifiers::NONE, Key::Enter);
        let mut stops = status.busy && key(ui, Modifiers::NONE, Key::Escape);

        queue(ui, &status.queued);
        let is_target = ui.input(|input| !input.raw.hovered_files.is_empty());
        let line = if is_target {
            colors.accent
        } else if has_focus {
            colors.accent.gamma_multiply(0.55)
        } else {
            colors.strong_line
        };
        let frame =
            widgets::card(ui).stroke(Stroke::new(1.0, line)).corner_radius(12).inner_margin(8);
        let top = ui.available_rect_before_wrap().with_max_y(ui.cursor().top());
        widgets::wide(ui, frame, |ui| {
            self.chips(ui);
            self.field(ui, id, status);
            let (can_send, menus) = (self.can_send(), &mut self.menus);
            let send = |ui: &mut Ui| {
                if !status.busy || can_send {
                    let name = if status.busy { "Queue" } else { "Send" };
                    sends |=
                        Button::icon(Icon::ArrowUp, name).primary().enabled(can_send).clicked(ui);
                }
                stops |=
                    status.busy && Button::icon(Icon::CircleStop, "Stop").chosen(true).clicked(ui);
                super::menus::spending(ui, status);
            };
            widgets::ends(ui, send, |ui, ()| menus.show(ui, link, status));
        });
        self.completion.update(link, status, &self.text, self.cursor);
        if let Some(cursor) = self.completion.show(ui, top, &mut self.text) {
            (self.cursor, self.has_moved, self.wants_focus) = (cursor, true, true);
        }
        if stops && !self.stopping.is_running() {
            self.stopping = link.call(Cancel { session: status.session.id.clone() });
        }
        sends &= self.can_send();
        if sends {
            let (text, images) = (std::mem::take(&mut self.text), std::mem::take(&mut self.images));
            let words = Some(text.trim()).filter(|text| !text.is_empty()).map(Part::text);
            let content =
                words.into_iter().chain(images.iter().map(|(_, image)| image.clone())).collect();
            self.sending.push((link.call(prompt(status, content, steers)), text, images));
            self.offer("");
        }
        sends
    }

    fn can_send(&self) -> bool {
        self.attaching.is_empty() && !(self.text.trim().is_empty() && self.images.is_empty())
    }

    fn field(&mut self, ui: &mut Ui, id: Id, status: &Status) {
        if std::mem::take(&mut self.has_moved) {
            let mut state = TextEdit::load_state(ui.ctx(), id).unwrap_or_default();
            let before = self.text[..self.text.floor_char_boundary(self.cursor)].chars().count();
            state.cursor.set_char_range(Some(egui::text::CCursorRange::one(CCursor::new(before))));
            state.store(ui.ctx(), id);
        }
        let hint = match status.session.settings.mode {
            _ if status.busy => "Queue the next message",
            Mode::Ask => "Ask about the project",
            Mode::Plan => "Describe what to plan",
            _ => "Describe a task, @ for files, / for commands",
        };
        let keys = EventFilter {
            tab: self.completion.is_open(),
            escape: true,
            horizontal_arrows: true,
            vertical_arrows: true,
        };
        let edit = TextEdit::multiline(&mut self.text)
            .id(id)
            .hint_text(egui::RichText::new(hint).size(theme::PROSE))
            .font(theme::regular(theme::PROSE))
            .frame(Frame::new().inner_margin(Margin::symmetric(7, 5)))
            .desired_rows(2)
            .desired_width(f32::INFINITY)
            .event_filter(keys)
            .return_key(KeyboardShortcut::new(Modifiers::SHIFT, Key::Enter));
        let height = (ui.ctx().content_rect().height() * 0.3).round();
        let output = ScrollArea::vertical()
            .id_salt("message")
            .max_height(height)
            .min_scrolled_height(height)
            .show(ui, |ui| edit.show(ui))
            .inner;
        let response = output.response.response.accessible_name("Message");
        if ui.memory(|memory| memory.top_modal_layer().is_none())
            && std::mem::take(&mut self.wants_focus)
        {
            response.request_focus();
        }
        if let Some(range) = output.cursor_range {
            self.cursor = self
                .text
                .char_indices()
                .nth(range.primary.index.0)
                .map_or(self.text.len(), |(at, _)| at);
        }
    }

    fn chips(&mut self, ui: &mut Ui) {
        if !self.images.is_empty() {
            ui.horizontal_wrapped(|ui| {
                self.images.retain(|(name, _)| {
                    !Button::new(name)
                        .with(Icon::X)
                        .within(200.0)
                        .show(ui)
                        .on_hover_text("Remove this image")
                        .clicked()
                });
            });
        }
    }

    /// Images are attached. Any other file is mentioned, for the agent to read.
    fn take_files(&mut self, ui: &Ui, link: &Link, has_focus: bool) {
        for file in ui.input_mut(|input| std::mem::take(&mut input.raw.dropped_files)) {
            let path = file.path().to_owned();
            if image::ImageFormat::from_path(&path).is_ok() {
                self.attaching
                    .push(link.worker.blocking(move || Ok((name(&path), attach::image(&path)?))));
            } else {
                self.insert(&super::mention(
                    &path
                        .strip_prefix(&link.kernel.places().workspace)
                        .unwrap_or(&path)
                        .to_string_lossy(),
                ));
            }
        }
        ui.input(|input| {
            for event in input.events.iter().filter(|_| has_focus) {
                if let egui::Event::PasteImage(pixels) = event {
                    let pixels = Arc::clone(pixels);
                    self.attaching.push(link.worker.blocking(move || pasted(&pixels)));
                }
            }
        });
    }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

fn pasted(pixels: &ColorImage) -> Result<Image> {
    const NAME: &str = "Pasted image";
    let bytes: Vec<_> =
        pixels.pixels().iter().flat_map(|pixel| pixel.to_srgba_unmultiplied()).collect();
    let ([width, height], mut png) =
        (pixels.resolution().map(|side| side as u32), Cursor::new(Vec::new()));
    image::write_buffer_with_format(
        &mut png,
        &bytes,
        width,
        height,
        image::ColorType::Rgba8,
        image::ImageFormat::Png,
    )
    .map_err(Error::invalid)?;
    let checked = papr_protocol::image(NAME, png.get_ref(), png.get_ref().len() as u64);
    Ok((
        NAME.into(),
        checked.ok_or_else(|| Error::invalid("the clipboard's image cannot be read"))??.0,
    ))
}

fn queue(ui: &mut Ui, queued: &[String]) {
    if queued.is_empty() {
        return;
    }
    widgets::wide(ui, widgets::card(ui).inner_margin(4), |ui| {
        let height = QUEUE_ROWS as f32 * theme::CONTROL;
        let area =
            ScrollArea::vertical().id_salt("queue").max_height(height).min_scrolled_height(height);
        widgets::list(ui, area, queued.len(), |ui, index| {
            Row::new(&words::one_line(&queued[index])).icon(Icon::Clock).end("Queued").show(ui);
        });
    });
}
