//! The window's state, and what each action does to it.

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
    time::Duration,
};

use egui::{Context, ThemePreference, ViewportCommand};
use papr_protocol::{
    Result, SessionInfo,
    request::{CloseSession, DeleteSession, ForkSession, UpdateSession},
};
use papr_terminal::words;

use crate::{
    action::{self, Action},
    dialog::Dialog,
    folders::Folders,
    link::Worker,
    palette::Palette,
    project::{self, Open, Project},
    saved::{Layout, Saved, Start, Theme},
    settings::Settings,
    toasts::Toasts,
};

/// For the kernels to stop their work and save it.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct App {
    pub(crate) worker: Worker,
    actions: mpsc::Receiver<Action>,
    pub(crate) saved: Saved,
    pub(crate) layout: Layout,
    pub(crate) home: PathBuf,
    pub(crate) projects: Vec<Project>,
    pub(crate) dialog: Option<Dialog>,
    pub(crate) toasts: Toasts,
    /// The first run's choice of a folder.
    pub(crate) welcome: Option<Folders>,
    /// A narrow window shows the sidebar in place of the rest.
    pub(crate) is_narrow: bool,
    pub(crate) sidebar_covers: bool,
    is_quitting: bool,
}

impl App {
    pub fn new(ctx: &Context, start: Start) -> Result<Self> {
        let (worker, actions) = Worker::start(ctx)?;
        let (home, workspace) = (start.home.clone(), start.workspace.clone());
        let saved = Saved::new(start, worker.clone());
        let layout = saved.layout().clone();
        ctx.set_zoom_factor(layout.zoom.clamp(0.5, 3.0));
        let mut app = Self {
            projects: layout.projects.iter().cloned().map(Project::new).collect(),
            worker,
            actions,
            saved,
            layout,
            home,
            dialog: None,
            toasts: Toasts::default(),
            welcome: None,
            is_narrow: false,
            sidebar_covers: false,
            is_quitting: false,
        };
        app.act(Action::Theme(app.layout.theme));
        if let Some(folder) =
            workspace.or_else(|| app.project().map(|project| project.folder.clone()))
        {
            let chat =
                if folder == app.layout.project { app.layout.chat.clone() } else { String::new() };
            app.open_project(folder, &chat);
        }
        Ok(app)
    }

    pub(crate) fn project(&mut self) -> Option<&mut Project> {
        self.projects.iter_mut().find(|project| project.folder == self.layout.project)
    }

    pub(crate) fn open(&mut self) -> Option<&mut Open> {
        self.project()?.open.as_mut()
    }

    /// Takes in what the kernels have said. It must run even while the window is hidden.
    pub fn follow(&mut self, ctx: &Context) {
        if ctx.input(|input| input.viewport().close_requested()) && !self.is_quitting {
            ctx.send_viewport_cmd(ViewportCommand::CancelClose);
            self.act(Action::Quit);
        }
        while let Ok(action) = self.actions.try_recv() {
            self.act(action);
        }
        for project in &mut self.projects {
            project.poll(&self.worker, &mut self.saved, project.folder == self.layout.project);
        }
        if let Some(chat) = self.open().map(|open| open.current.clone()) {
            self.layout.chat = chat;
        }
        self.saved.keep_layout(&self.layout);
    }

    pub(crate) fn take_shortcuts(&mut self, ctx: &Context) {
        if ctx.input(|input| input.events.contains(&egui::Event::WindowFocused(true))) {
            self.act(Action::Refresh);
        }
        if ctx.memory(|memory| memory.top_modal_layer().is_some()) {
            return;
        }
        for command in action::commands() {
            if command
                .shortcut
                .is_some_and(|keys| ctx.input_mut(|input| input.consume_shortcut(&keys)))
            {
                self.act(command.action);
            }
        }
    }

    fn act(&mut self, action: Action) {
        let ctx = self.worker.ctx.clone();
        match action {
            Action::NewChat => self.show_chat(self.layout.project.clone(), ""),
            Action::OpenChat(session) => self.show_chat(session.workspace.into(), &session.id),
            Action::Rename(session) => self.dialog = Some(Dialog::rename(session)),
            Action::Fork(session, before) => self.fork(session, before),
            Action::Archive(session, archived) => self.archive(session, archived),
            Action::Delete(session) => {
                if let Some(open) = owner(&mut self.projects, &session) {
                    open.forget(&session.id, &self.saved);
                    self.saved.keep_draft(&session.id, "");
                    open.link.run(async |link| {
                        let deleted = link.kernel.call(DeleteSession { session: session.id }).await;
                        link.act(Action::Refresh);
                        deleted
                    });
                }
            }
            Action::StepChat(step) => {
                let Some(open) = self.open() else { return };
                let at = open.sessions.iter().position(|session| session.id == open.current);
                let next = at.map_or(Some(0), |at| at.checked_add_signed(step));
                if let Some(session) = next.and_then(|at| open.sessions.get(at)).cloned() {
                    self.act(Action::OpenChat(session));
                }
            }
            Action::Refresh => {
                let in_use = |project: &&mut Project| project.open.is_some() || project.folder == self.layout.project;
                self.projects.iter_mut().filter(in_use).for_each(|project| project.refresh(&self.worker, ""));
            }
            Action::ChooseFolder => self.dialog = Some(Dialog::Folders(Folders::new(&self.worker, &self.home))),
            Action::OpenProject(folder) => self.open_project(folder, ""),
            Action::CloseProject(folder) => self.close_project(&folder),
            Action::Connected(model) => {
                for project in &self.projects {
                    project.open.iter().for_each(|open| open.adopt(&model, project.folder == self.layout.project));
                }
            }
            Action::ToggleSidebar if self.is_narrow => self.sidebar_covers ^= true,
            Action::ToggleSidebar => self.layout.sidebar ^= true,
            Action::TogglePane(tab) => {
                self.layout.pane = Some(tab).filter(|tab| Some(*tab) != self.layout.pane);
                self.open().into_iter().for_each(|open| open.pane.outdate());
            }
            Action::Discard(path) => {
                if let Some(open) = self.open() {
                    open.pane.changes.discard(&open.link, open.bench.session(), &path);
                }
            }
            Action::Settings(page) => self.dialog = Some(Dialog::Settings(Box::new(Settings::new(page)))),
            Action::Palette => self.dialog = Some(Dialog::Palette(Palette::default())),
            Action::Theme(theme) => {
                self.layout.theme = theme;
                ctx.set_theme(match theme {
                    Theme::System => ThemePreference::System,
                    Theme::Light => ThemePreference::Light,
                    Theme::Dark => ThemePreference::Dark,
                });
            }
            Action::Toast(level, text) => self.toasts.add(level, &text),
            Action::Confirm(confirmation) => self.dialog = Some(Dialog::Confirm(confirmation)),
            Action::Quit => self.act(match self.projects.iter().map(Project::busy).sum() {
                0 => Action::QuitNow,
                busy => {
                    let text = format!("Papr is still at work in {}. Quitting stops that; what is done so far is kept.", words::counted(busy, "chat"));
                    Action::QuitNow.after_asking("Quit while work is running?", text, "Stop and quit")
                }
            }),
            Action::QuitNow => {
                self.is_quitting = true;
                ctx.send_viewport_cmd(ViewportCommand::Close);
            }
        }
    }

    fn open_project(&mut self, folder: PathBuf, chat: &str) {
        (self.layout.project, self.welcome, self.sidebar_covers) = (folder.clone(), None, false);
        if self.project().is_none() {
            self.layout.projects.push(folder.clone());
            self.projects.push(Project::new(folder));
        }
        let worker = self.worker.clone();
        if let Some(project) = self.project() {
            project.is_folded = false;
            project.refresh(&worker, chat);
        }
    }

    fn close_project(&mut self, folder: &Path) {
        self.layout.projects.retain(|other| other != folder);
        for open in self
            .projects
            .extract_if(.., |project| project.folder == folder)
            .filter_map(|project| project.open)
        {
            open.link.run(async |link| link.kernel.shut_down().await);
        }
        if self.layout.project == folder
            && let Some(next) = self.layout.projects.first().cloned()
        {
            self.open_project(next, "");
        }
    }

    fn show_chat(&mut self, folder: PathBuf, id: &str) {
        let project = self.projects.iter_mut().find(|project| project.folder == folder);
        let Some(open) = project.and_then(|project| project.open.as_mut()) else { return };
        open.show_chat(id, &self.saved);
        (self.layout.project, self.sidebar_covers) = (folder, false);
        if self.is_narrow {
            self.layout.pane = None;
        }
    }

    fn fork(&mut self, session: SessionInfo, before: Option<usize>) {
        let Some(open) = owner(&mut self.projects, &session) else { return };
        open.link.run(async move |link| {
            link.act(Action::OpenChat(
                link.kernel.call(ForkSession { session: session.id, before }).await?,
            ));
            Ok(())
        });
    }

    fn archive(&mut self, session: SessionInfo, archived: bool) {
        let Some(open) = owner(&mut self.projects, &session) else { return };
        let is_open = open.chats.iter().any(|chat| chat.id == session.id && chat.status.is_some());
        if archived {
            open.forget(&session.id, &self.saved);
        }
        open.link.run(async move |link| {
            link.kernel
                .call(UpdateSession { archived: Some(archived), ..UpdateSession::of(&session.id) })
                .await?;
            if archived && is_open {
                link.kernel.call(CloseSession { session: session.id.clone() }).await?;
            }
            link.act(Action::Refresh);
            link.act(match archived {
                true => Action::Toast(
                    papr_protocol::Level::Info,
                    format!("Archived “{}”. Search finds it again.", project::title(&session)),
                ),
                false => Action::OpenChat(session),
            });
            Ok(())
        });
    }
}

pub fn owner<'a>(projects: &'a mut [Project], session: &SessionInfo) -> Option<&'a mut Open> {
    projects
        .iter_mut()
        .find(|project| project.folder == Path::new(&session.workspace))?
        .open
        .as_mut()
}

impl Drop for App {
    fn drop(&mut self) {
        let kernels: Vec<_> = self
            .projects
            .iter()
            .filter_map(|project| Some(project.open.as_ref()?.link.kernel.clone()))
            .collect();
        self.worker.wait(PATIENCE, async || {
            for kernel in kernels {
                kernel.hurry();
                if let Err(error) = kernel.shut_down().await {
                    eprintln!("papr-desktop: {error}");
                }
            }
        });
    }
}

impl eframe::App for App {
    fn logic(&mut self, ctx: &Context, _: &mut eframe::Frame) {
        self.follow(ctx);
    }

    fn ui(&mut self, ui: &mut egui::Ui, _: &mut eframe::Frame) {
        self.show(ui);
    }
}
