//! The chat's loop: keys, the session's events and the flows' actions come in, and frames go out.

mod keys;
mod view;

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, LocalBoxFuture},
    stream::FuturesUnordered,
};
use papr_protocol::{
    Entry, Error, Event, Item, Level, Mode, Outcome, Part, Result, Status, request::Prompt,
};
use papr_runtime::{Kernel, Subscription};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

use crate::{
    completion::Completion,
    dialog::{Answer, Dialog},
    editor::Editor,
    flows::{self, Action, Flow},
    history::History,
    screen::{Frame, Screen},
    transcript::Transcript,
};

const FRAME: Duration = Duration::from_millis(33);
/// The spinner's pace. An idle chat does not wake at all.
const TICK: Duration = Duration::from_millis(100);
/// How long the keyboard must rest before a dialog that came unasked takes keys.
const PAUSE: Duration = Duration::from_millis(500);

pub struct Start {
    /// An open session.
    pub status: Status,
    pub prompt: Option<String>,
    /// They go with the first message.
    pub images: Vec<Part>,
}

#[derive(PartialEq)]
pub enum End {
    Left,
    Signalled,
}

struct Chat {
    kernel: Kernel,
    status: Status,
    events: Subscription,
    screen: Screen,
    transcript: Transcript,
    editor: Editor,
    history: History,
    completion: Completion,
    /// The first is shown.
    dialogs: VecDeque<Open>,
    flows: FuturesUnordered<LocalBoxFuture<'static, Result<()>>>,
    actions: mpsc::UnboundedSender<Action>,
    /// The flow of each approval and question that waits.
    asking: HashMap<u64, AbortHandle>,
    images: Vec<Part>,
    /// The running turn's prompt, until the model has done something with it.
    unanswered: Option<String>,
    busy_since: Option<Instant>,
    plan_ready: bool,
    last_key: Instant,
    /// The last key was a Ctrl+C that had nothing to stop.
    leaving: bool,
    end: Option<End>,
}

struct Open {
    dialog: Dialog,
    answer: oneshot::Sender<Answer>,
    /// When it was first drawn.
    shown: Option<Instant>,
    /// Keys go to it, and not to the editor.
    focused: bool,
}

/// Runs the chat on the terminal, until the user leaves or a signal ends it.
pub async fn chat(kernel: &Kernel, start: Start) -> Result<End> {
    let mut signals = signals()?;
    let (actions, mut asked) = mpsc::unbounded_channel();
    let mut chat = Chat {
        kernel: kernel.clone(),
        events: kernel.subscribe(&start.status.session.id, start.status.seq)?,
        status: start.status,
        screen: Screen::open()?,
        transcript: Transcript::default(),
        editor: Editor::default(),
        history: History::new(kernel.places()),
        completion: Completion::default(),
        dialogs: VecDeque::new(),
        flows: FuturesUnordered::new(),
        actions,
        asking: HashMap::new(),
        images: start.images,
        unanswered: None,
        busy_since: None,
        plan_ready: false,
        last_key: Instant::now(),
        leaving: false,
        end: None,
    };
    let mut input = read_input();
    chat.completion.commands = flows::own_commands();
    chat.transcript.width = chat.screen.width;
    let earlier = flows::transcript(kernel, &chat.status).await?;
    chat.greet(&earlier);
    chat.catch_up()?;
    chat.draw()?;
    chat.start(|flow| flows::welcome(flow, start.prompt));

    let (mut due, mut earliest) = (None, Instant::now());
    while chat.end.is_none() {
        // Flows come before keys, so that a key typed ahead reaches a flow's next dialog rather than the editor.
        let soon = tokio::select! {
            biased;
            _ = signals.next() => {
                chat.end = Some(End::Signalled);
                continue;
            }
            Some(result) = chat.flows.next() => {
                chat.report(result);
                earliest
            }
            Some(action) = asked.recv() => {
                let result = chat.act(action).await;
                chat.report(result);
                Instant::now()
            }
            event = input.recv() => {
                let event = event.ok_or_else(|| Error::failed("the terminal cannot be read"))?;
                chat.catch_up()?;
                let result = chat.input(event).await;
                chat.report(result);
                Instant::now()
            }
            () = until(due) => {
                let started = Instant::now();
                chat.draw()?;
                // A frame that was slow to make is made less often.
                earliest = Instant::now() + FRAME.max(started.elapsed() * 4).min(TICK * 5);
                due = chat.next_change().map(|time| time.max(earliest));
                continue;
            }
            event = chat.events.next() => {
                chat.follow(event?);
                chat.catch_up()?;
                earliest
            }
        };
        due = Some(due.map_or(soon, |due| soon.min(due)));
    }
    chat.say_goodbye();
    // A terminal that has hung up cannot be drawn on.
    _ = chat.screen.draw(&chat.transcript.take_finished(), Frame::default());
    Ok(chat.end.take().unwrap_or(End::Left))
}

impl Chat {
    fn start<F>(&mut self, work: impl FnOnce(Flow) -> F) -> AbortHandle
    where
        F: Future<Output = Result<()>> + 'static,
    {
        let flow = Flow::new(self.kernel.clone(), self.status.clone(), self.actions.clone());
        let (work, handle) = futures::future::abortable(work(flow));
        self.flows.push(work.map(|result| result.unwrap_or(Ok(()))).boxed_local());
        handle
    }

    fn report(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.transcript.notice(Level::Error, &crate::words::sentence(&error.message));
        }
    }

    /// Takes the events that are ready, but not so many that keys would wait.
    fn catch_up(&mut self) -> Result<()> {
        for _ in 0..512 {
            let Some(event) = self.events.next().now_or_never() else { break };
            self.follow(event?);
        }
        Ok(())
    }

    fn follow(&mut self, event: Event) {
        match event {
            Event::Status(status) => {
                self.busy_since = status.busy.then(|| self.busy_since.unwrap_or_else(Instant::now));
                self.plan_ready &= !status.busy && status.session.settings.mode == Mode::Plan;
                self.status = *status;
            }
            // A follower that fell behind is told again of what waits.
            Event::Approval { id, .. } | Event::Question { id, .. }
                if self.asking.contains_key(&id) => {}
            Event::Approval { id, approval } => {
                let handle = self.start(|flow| flows::approve(flow, id, approval));
                self.asking.insert(id, handle);
            }
            Event::Question { id, plugin, question } => {
                let handle = self.start(|flow| flows::answer(flow, id, plugin, question));
                self.asking.insert(id, handle);
            }
            Event::Settled { id } => self.asking.remove(&id).iter().for_each(AbortHandle::abort),
            event => {
                if let Event::Entry(entry) = &event {
                    self.note(&entry.item);
                }
                self.transcript.follow(event);
            }
        }
    }

    fn note(&mut self, item: &Item) {
        match item {
            Item::User(message) => {
                self.images.retain(|image| !message.content.contains(image));
                self.unanswered = Some(message.shown());
            }
            Item::ToolResult(_) => self.unanswered = None,
            Item::Rewind { .. } => {
                self.plan_ready = false;
                self.start(flows::reload);
            }
            Item::TurnEnd(end) => {
                let prompt = self.unanswered.take().or(end.command.clone());
                if let Some(prompt) = prompt.filter(|_| end.outcome == Outcome::Failed) {
                    self.offer(&prompt);
                }
                self.plan_ready = end.outcome == Outcome::Done
                    && end.command.is_none()
                    && self.status.session.settings.mode == Mode::Plan;
            }
            _ => {}
        }
    }

    /// Puts a prompt back in the editor, unless something else is being typed. It is in the history too.
    fn offer(&mut self, prompt: &str) {
        if self.editor.is_empty() {
            self.editor.set(prompt);
        }
    }

    async fn act(&mut self, action: Action) -> Result<()> {
        match action {
            Action::Open(dialog, answer) => {
                let open =
                    Open { focused: !dialog.unexpected, dialog: *dialog, answer, shown: None };
                if open.focused {
                    // What it covers comes back unasked.
                    for covered in self.dialogs.iter_mut().filter(|open| open.dialog.unexpected) {
                        (covered.shown, covered.focused) = (None, false);
                    }
                    self.dialogs.push_front(open);
                } else {
                    self.dialogs.push_back(open);
                }
            }
            Action::Say(level, text) => self.transcript.notice(level, &text),
            Action::Show(lines) => {
                let width = self.screen.width;
                self.transcript.show(lines.into_iter().map(|line| line.cut(width)).collect());
            }
            Action::Offer(prompt) => self.offer(&prompt),
            Action::Send(prompt) => {
                self.catch_up()?;
                self.history.add(&prompt);
                self.send(prompt, false).await?;
            }
            Action::Switch(status, entries) => {
                self.events = self.kernel.subscribe(&status.session.id, status.seq)?;
                (self.status, self.plan_ready) = (*status, false);
                self.asking.drain().for_each(|(_, flow)| flow.abort());
                self.transcript.reset();
                self.screen.clear()?;
                self.greet(&entries);
            }
            Action::Rewound(entries) => self.transcript.restore_todos(&entries),
            Action::Commands(commands) => {
                self.completion.commands = commands;
                self.completion.refresh(&self.editor);
            }
            Action::Paths(paths) => {
                self.completion.paths = paths;
                self.completion.refresh(&self.editor);
            }
            Action::Leave => self.end = Some(End::Left),
        }
        Ok(())
    }

    async fn send(&mut self, text: String, steer: bool) -> Result<()> {
        if let Some(command) = flows::Command::parse(&text) {
            self.start(|flow| command.run(flow));
            return Ok(());
        }
        if self.status.model.is_empty() && !text.starts_with('/') {
            self.offer(&text);
            self.start(|flow| flows::set_up(flow).map(|result| result.map(drop)));
            return Ok(());
        }
        let mut content = vec![Part::text(&text)];
        if !self.status.busy {
            content.extend(self.images.iter().cloned());
            self.unanswered = Some(text.clone());
        }
        let session = self.status.session.id.clone();
        let sent = self.kernel.call(Prompt { session, content, steer, output_schema: None }).await;
        sent.inspect_err(|_| self.offer(&text))
    }

    fn greet(&mut self, earlier: &[Entry]) {
        self.transcript.show(self.banner());
        self.transcript.replay(earlier);
    }

    /// When the dialog in front may take the keyboard by itself. It never does from a message in the making.
    fn focus_time(&self) -> Option<Instant> {
        let open = self.dialogs.front().filter(|open| !open.focused && self.editor.is_empty())?;
        Some(open.shown?.max(self.last_key) + PAUSE)
    }

    fn next_change(&self) -> Option<Instant> {
        let spins = self.status.busy && self.dialogs.is_empty();
        self.focus_time().or_else(|| spins.then(|| Instant::now() + TICK))
    }

    fn drop_settled_dialogs(&mut self) {
        self.dialogs.retain(|open| !open.answer.is_closed());
    }

    fn draw(&mut self) -> Result<()> {
        self.screen.measure();
        self.transcript.width = self.screen.width;
        self.drop_settled_dialogs();
        let rested = self.focus_time().is_some_and(|time| time <= Instant::now());
        if let Some(open) = self.dialogs.front_mut() {
            open.shown.get_or_insert_with(Instant::now);
            open.focused |= rested;
        }
        let mut finished = self.transcript.take_finished();
        let frame = self.frame(&mut finished);
        Ok(self.screen.draw(&finished, frame)?)
    }
}

async fn until(time: Option<Instant>) {
    match time {
        // The timer would round a time that has come up to its next millisecond.
        Some(time) if time <= Instant::now() => {}
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

/// On a thread of its own, since a read can block in the middle of a paste.
fn read_input() -> mpsc::UnboundedReceiver<crossterm::event::Event> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        while crossterm::event::read().is_ok_and(|event| sender.send(event).is_ok()) {}
    });
    receiver
}

/// The signals that would otherwise end the program with the terminal left raw.
fn signals() -> Result<impl futures::Stream<Item = ()> + Unpin> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind as Kind, signal};
        let mut streams = Vec::new();
        for kind in [Kind::interrupt(), Kind::terminate(), Kind::hangup(), Kind::quit()] {
            let mut signal = signal(kind)?;
            streams.push(futures::stream::poll_fn(move |context| signal.poll_recv(context)));
        }
        Ok(futures::stream::select_all(streams))
    }
    #[cfg(not(unix))]
    Ok(futures::stream::pending())
}
