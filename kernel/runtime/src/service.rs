//! Long-lived plugins: one instance a workspace, which takes calls from an inbox and answers in any order.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use papr_core::Caller;
use papr_protocol::{Error, Mode, Result, Settings};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    guest::{Guest, Instance, in_time},
    imports::{
        INBOX,
        wit::{
            self,
            inbox::{Message, Purpose, Request},
        },
    },
    plugin::Plugin,
    runtime::Runtime,
};

/// Dropping it ends the instance.
pub(crate) struct Service {
    letters: mpsc::UnboundedSender<Letter>,
    /// It belongs to no conversation, and is what the service acts for between requests.
    pub home: Caller,
    _task: AbortOnDropHandle<()>,
}

enum Letter {
    Request(Request, Open),
    Cancelled(u64),
}

struct Open {
    caller: Caller,
    answer: oneshot::Sender<Result<String>>,
}

pub(crate) struct Inbox {
    letters: mpsc::UnboundedReceiver<Letter>,
    arrived: Option<Letter>,
    open: HashMap<u64, Open>,
    /// The request whose session the service acts for.
    acting_for: Option<u64>,
    pub home: Caller,
}

impl Inbox {
    /// Cancel-safe.
    pub async fn ready(&mut self) {
        if self.arrived.is_none() {
            self.arrived = self.letters.recv().await;
        }
    }
}

impl Runtime {
    /// Sends a request to a service, starting it if need be. Dropping the future tells it of the cancel.
    pub async fn ask_service(
        self: &Arc<Self>,
        plugin: &Arc<Plugin>,
        caller: &Caller,
        purpose: Purpose,
        name: &str,
        arguments: String,
    ) -> Result<String> {
        struct Waiting(mpsc::UnboundedSender<Letter>, Option<u64>);

        impl Drop for Waiting {
            fn drop(&mut self) {
                if let Some(id) = self.1 {
                    drop(self.0.send(Letter::Cancelled(id)));
                }
            }
        }

        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Ordering::Relaxed);
        let mut waiting = Waiting(self.running(plugin)?, Some(id));
        let (answer, answered) = oneshot::channel();
        let request = Request { id, purpose, name: name.into(), arguments };
        drop(
            waiting.0.send(Letter::Request(
                request,
                Open { caller: caller.through(&plugin.name), answer },
            )),
        );
        let stopped =
            |_| Error::failed(format!("The plugin `{}` stopped before it answered.", plugin.name));
        in_time(plugin, caller, async {
            let result = answered.await;
            waiting.1 = None;
            result.map_err(stopped)?
        })
        .await
    }

    fn running(self: &Arc<Self>, plugin: &Arc<Plugin>) -> Result<mpsc::UnboundedSender<Letter>> {
        let mut service = plugin.service.lock();
        if let Some(service) = service.as_ref().filter(|service| !service.letters.is_closed()) {
            return Ok(service.letters.clone());
        }
        let home = match plugin.endpoint {
            // Which sessions may use a server's process is settled by the instance that they are given.
            Some(_) => self.detached_with(Settings { mode: Mode::Agent, ..Settings::default() })?,
            None => self.detached()?,
        };
        let mut instance = Instance::new(self, plugin, &home)?;
        let (sender, letters) = mpsc::unbounded_channel();
        let guest = instance.guest();
        guest.inbox = Some(Inbox {
            letters,
            arrived: None,
            open: HashMap::new(),
            acting_for: None,
            home: guest.caller.clone(),
        });
        let (session, name) = (home.session.clone(), plugin.name.clone());
        let task = tokio::spawn(async move {
            let ended =
                instance.call::<(), (Result<(), wit::types::Error>,)>("service", "run", ()).await;
            let error = match ended.and_then(|(result,)| Ok(result?)) {
                Ok(()) => Error::failed(format!("The plugin `{name}` stopped before it answered.")),
                Err(error) => error,
            };
            if let Some(inbox) = instance.guest().inbox.take() {
                inbox.fail_all(&error);
            }
            drop(instance);
            session.close().await;
        });
        *service =
            Some(Service { letters: sender.clone(), home, _task: AbortOnDropHandle::new(task) });
        Ok(sender)
    }
}

impl Inbox {
    fn fail_all(mut self, error: &Error) {
        self.letters.close();
        let unread =
            self.arrived.into_iter().chain(std::iter::from_fn(|| self.letters.try_recv().ok()));
        let unread = unread.filter_map(|letter| {
            if let Letter::Request(_, open) = letter { Some(open) } else { None }
        });
        unread
            .chain(self.open.into_values())
            .for_each(|open| drop(open.answer.send(Err(error.clone()))));
    }
}

impl Guest {
    /// Ends when nobody waits any more for the request that a service acts for. Whatever blocks the service for one
    /// request must end with this, or it would hold up all the others.
    pub async fn abandoned(&mut self) {
        match self.inbox.as_mut().and_then(|inbox| inbox.open.get_mut(&inbox.acting_for?)) {
            Some(open) => open.answer.closed().await,
            None => std::future::pending().await,
        }
    }

    /// Takes a request off the books. Its session's rights go with it.
    fn settle(&mut self, id: u64) -> Option<Open> {
        let inbox = self.inbox.as_mut()?;
        if inbox.acting_for.take_if(|acting_for| *acting_for == id).is_some() {
            self.caller = inbox.home.clone();
        }
        inbox.open.remove(&id)
    }
}

impl wit::inbox::Host for Guest {
    async fn arrivals(&mut self) -> u64 {
        INBOX
    }

    async fn take(&mut self) -> Option<Message> {
        let inbox = self.inbox.as_mut()?;
        match inbox.arrived.take().or_else(|| inbox.letters.try_recv().ok())? {
            Letter::Request(request, open) => {
                inbox.open.insert(request.id, open);
                self.act_for(request.id).await;
                Some(Message::Request(request))
            }
            Letter::Cancelled(id) => {
                self.settle(id);
                Some(Message::Cancelled(id))
            }
        }
    }

    async fn act_for(&mut self, id: u64) {
        let Some(inbox) = &mut self.inbox else { return };
        let caller = inbox.open.get(&id).map(|open| &open.caller);
        inbox.acting_for = caller.map(|_| id);
        self.caller = caller.unwrap_or(&inbox.home).clone();
    }

    async fn respond(&mut self, id: u64, reply: Result<String, wit::types::Error>) {
        drop(self.settle(id).map(|open| open.answer.send(reply.map_err(Error::from))));
    }
}
