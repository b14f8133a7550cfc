//! One open session: what the kernel has said of it, and what the user is doing in it.

mod asks;
mod call;
mod completion;
mod composer;
mod menus;
mod rewind;
mod rows;
mod scroll;
mod transcript;
mod view;

use papr_protocol::{
    Error, Event, Item, Result, Settings, Status,
    request::{self, Call, CreateSession, OpenSession},
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use self::{
    asks::Ask, composer::Composer, rewind::Rewinding, scroll::Scroll, transcript::Transcript,
};
pub use self::{completion::mention, menus::exact_name};
use crate::{
    connect::ConnectForm,
    link::{Link, Task},
};

/// So that a flood of events cannot hold up a frame.
const EVENTS_A_FRAME: usize = 2000;

pub struct Chat {
    link: Link,
    /// Blank until its first message, which is when the kernel stores a session.
    pub id: String,
    /// None while it opens.
    pub status: Option<Status>,
    pub error: Option<Error>,
    /// A turn ended while another chat was in front.
    pub is_unread: bool,
    pub composer: Composer,
    news: UnboundedReceiver<News>,
    following: Task<()>,
    transcript: Transcript,
    scroll: Scroll,
    asks: Vec<Ask>,
    rewinding: Option<Rewinding>,
    connect: Option<ConnectForm>,
    shows_todos: bool,
    /// It was reset, and nothing has been said since.
    can_undo: bool,
}

enum News {
    /// The conversation as it stands, on opening and after a rewind.
    Whole(Box<Transcript>),
    Event(Event),
}

/// What has happened that matters outside the chat.
#[derive(Default)]
pub struct Happened {
    pub status: bool,
    pub call_ended: bool,

    pub turn_ended: bool,
}

impl Chat {
    pub fn open(link: &Link, id: &str) -> Self {
        Self::start(link, id, OpenSession { session: Some(id.into()) })
    }

    pub fn create(link: &Link, settings: Option<Settings>) -> Self {
        Self::start(link, "", CreateSession { settings })
    }

    fn start(link: &Link, id: &str, request: impl Call<Reply = Status> + Send + 'static) -> Self {
        let ((sender, news), is_stored) = (unbounded_channel(), !id.is_empty());
        let following = link.task(async move |link| {
            let status = link.kernel.call(request).await?;
            follow(&link, status, is_stored, &sender).await
        });
        Self {
            link: link.clone(),
            id: id.into(),
            status: None,
            error: None,
            is_unread: false,
            composer: Composer::default(),
            news,
            following,
            transcript: Transcript::default(),
            scroll: Scroll::default(),
            asks: Vec::new(),
            rewinding: None,
            connect: None,
            shows_todos: false,
            can_undo: false,
        }
    }

    pub fn session(&self) -> Option<String> {
        Some(self.status.as_ref()?.session.id.clone())
    }

    pub fn is_busy(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.busy)
    }

    pub fn is_asking(&self) -> bool {
        !self.asks.is_empty()
    }

    pub fn poll(&mut self) -> Happened {
        let mut happened = Happened::default();
        for _ in 0..EVENTS_A_FRAME {
            match self.news.try_recv() {
                Ok(News::Whole(transcript)) => {
                    (self.transcript, self.scroll) = (*transcript, Scroll::default());
                }
                Ok(News::Event(event)) => self.take(event, &mut happened),
                Err(_) => break,
            }
        }
        if !self.news.is_empty() {
            self.link.worker.ctx.request_repaint();
        }
        if let Some(Err(error)) = self.following.take() {
            (self.error, self.status) = (Some(error), None);
        }
        if self.id.is_empty() && self.transcript.prompts > 0 {
            self.id = self.session().unwrap_or_default();
            happened.status = true;
        }
        self.composer.poll(&self.link);
        happened
    }

    fn take(&mut self, event: Event, happened: &mut Happened) {
        match event {
            Event::Status(status) => (self.status, happened.status) = (Some(*status), true),
            // A follower that fell behind is told again of what waits.
            Event::Approval { id, .. } | Event::Question { id, .. }
                if self.asks.iter().any(|ask| ask.id == id) => {}
            Event::Approval { id, approval } => self.asks.push(Ask::approval(id, approval)),
            Event::Question { id, plugin, question } => {
                self.asks.push(Ask::question(id, plugin, question))
            }
            Event::Settled { id } => self.asks.retain(|ask| ask.id != id),
            event => {
                if let Event::Entry(entry) = &event {
                    self.can_undo &= !matches!(entry.item, Item::User(_));
                    happened.call_ended |= matches!(entry.item, Item::ToolResult(_));
                    happened.turn_ended |= matches!(entry.item, Item::TurnEnd(_));
                }
                self.transcript.follow(event);
            }
        }
    }
}

/// Passes a session's events on, until the chat is dropped.
async fn follow(
    link: &Link,
    status: Status,
    is_stored: bool,
    news: &UnboundedSender<News>,
) -> Result<()> {
    let session = status.session.id;
    let whole = async |last: u64| {
        let entries = link.kernel.call(request::Transcript { session: session.clone() }).await?;
        let mut transcript = Transcript::default();
        entries
            .iter()
            .filter(|entry| entry.seq <= last)
            .for_each(|entry| transcript.add(&entry.item));

        Result::<_>::Ok(News::Whole(Box::new(transcript)))
    };
    if is_stored {
        _ = news.send(whole(status.seq).await?);
    }
    let mut events = link.kernel.subscribe(&session, if is_stored { status.seq } else { 0 })?;
    loop {
        let event = tokio::select! {
            event = events.next() => event?,
            () = news.closed() => return Ok(()),
        };
        // The first message gives the session its title, which no event tells until the reply is in.
        if matches!(&event, Event::Entry(entry) if matches!(entry.item, Item::User(_))) {
            let status =
                link.kernel.call(request::SessionStatus { session: session.clone() }).await?;
            _ = news.send(News::Event(Event::Status(Box::new(status))));
        }
        _ = news.send(match event {
            Event::Entry(entry) if matches!(entry.item, Item::Rewind { .. }) => {
                whole(entry.seq).await?
            }
            event => News::Event(event),
        });
        // A fast stream is drawn at the pace of a screen, not once for each word.
        link.worker.ctx.request_repaint_after(std::time::Duration::from_millis(30));
    }
}
