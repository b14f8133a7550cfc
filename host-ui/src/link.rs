//! Runs kernels on a thread of their own, so that the window never waits for one.

use std::{pin::Pin, sync::mpsc, time::Duration};

use papr_protocol::{
    Error, Level, Result,
    request::{Call, CallMethod},
};
use papr_runtime::Kernel;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc::UnboundedSender, oneshot};

use crate::action::Action;

type Job = Box<dyn FnOnce() -> Pin<Box<dyn Future<Output = ()>>> + Send>;

#[derive(Clone)]
pub struct Worker {
    jobs: UnboundedSender<Job>,
    actions: mpsc::Sender<Action>,
    pub ctx: egui::Context,
}

impl Worker {
    pub fn start(ctx: &egui::Context) -> Result<(Self, mpsc::Receiver<Action>)> {
        let (jobs, mut queue) = tokio::sync::mpsc::unbounded_channel::<Job>();
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("kernel".into()).stack_size(8 << 20).spawn(move || {
            tokio::task::LocalSet::new().block_on(&tokio, async {
                while let Some(job) = queue.recv().await {
                    tokio::task::spawn_local(job());
                }
            });
        })?;
        let (actions, received) = mpsc::channel();
        Ok((Self { jobs, actions, ctx: ctx.clone() }, received))
    }

    pub fn act(&self, action: Action) {
        _ = self.actions.send(action);
        self.ctx.request_repaint();
    }

    pub fn report(&self, error: &Error) {
        self.act(Action::Toast(Level::Error, error.message.clone()));
    }

    /// The work goes on even if the task is dropped.
    pub fn task<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce() -> Result<T> + Send + 'static,
    ) -> Task<T> {
        let ((sender, receiver), ctx) = (oneshot::channel(), self.ctx.clone());
        _ = self.jobs.send(Box::new(move || {
            Box::pin(async move {
                _ = sender.send(work().await);
                ctx.request_repaint();
            })
        }));
        Task(Some(receiver))
    }

    /// For work that would hold up the kernels, such as reading files.
    pub fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Task<T> {
        self.task(async || off_thread(work).await)
    }

    /// Only for the program's end.
    pub fn wait(&self, limit: Duration, work: impl AsyncFnOnce() + Send + 'static) {
        let (done, finished) = mpsc::channel();
        self.task(async move || {
            work().await;
            done.send(()).map_err(Error::failed)
        });
        _ = finished.recv_timeout(limit);
    }
}

pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::failed)?
}

/// One project's kernel.
#[derive(Clone)]
pub struct Link {
    pub worker: Worker,
    pub kernel: Kernel,
}

impl Link {
    pub fn act(&self, action: Action) {
        self.worker.act(action);
    }

    pub fn task<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(Link) -> Result<T> + Send + 'static,
    ) -> Task<T> {
        let link = self.clone();
        self.worker.task(async || work(link).await)
    }

    /// Nobody waits for it, so a failure becomes a toast.
    pub fn run(&self, work: impl AsyncFnOnce(Link) -> Result<()> + Send + 'static) {
        self.task(async |link| {
            let worker = link.worker.clone();
            work(link).await.inspect_err(|error| worker.report(error))
        });
    }

    pub fn call<C: Call<Reply: Send> + Send + 'static>(&self, request: C) -> Task<C::Reply> {
        self.task(async |link| link.kernel.call(request).await)
    }

    pub fn send<C: Call + Send + 'static>(&self, request: C) {
        self.run(async |link| link.kernel.call(request).await.map(drop));
    }

    pub async fn method<T: DeserializeOwned>(
        &self,
        plugin: &str,
        method: &str,
        params: Value,
    ) -> Result<T> {
        let call =
            CallMethod { session: None, plugin: plugin.into(), method: method.into(), params };
        Ok(serde_json::from_value(self.kernel.call(call).await?)?)
    }
}

/// A result on its way. The window is repainted when it comes.
pub struct Task<T>(Option<oneshot::Receiver<Result<T>>>);

impl<T> Default for Task<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Task<T> {
    pub fn is_running(&self) -> bool {
        self.0.is_some()
    }

    /// Gives the result once.
    pub fn take(&mut self) -> Option<Result<T>> {
        let result = match self.0.as_mut()?.try_recv() {
            Ok(result) => result,
            Err(oneshot::error::TryRecvError::Empty) => return None,
            Err(_) => Err(Error::failed("Papr hit a fault of its own. Start it again")),
        };
        self.0 = None;
        Some(result)
    }
}

/// The latest result of a request, which stays in view while the next is on its way.
pub struct Fetched<T> {
    task: Task<T>,
    latest: Option<Result<T>>,
    is_new: bool,
}

impl<T> Default for Fetched<T> {
    fn default() -> Self {
        Task::default().into()
    }
}

impl<T> From<Task<T>> for Fetched<T> {
    fn from(task: Task<T>) -> Self {
        Self { task, latest: None, is_new: false }
    }
}

impl<T> Fetched<T> {
    pub fn renew(&mut self, task: Task<T>) {
        self.task = task;
    }

    /// Tells whether a result has come since this was last called.
    pub fn poll(&mut self) -> bool {
        self.result();
        std::mem::take(&mut self.is_new)
    }

    pub fn is_running(&self) -> bool {
        self.task.is_running()
    }

    pub fn result(&mut self) -> Option<&mut Result<T>> {
        if let Some(result) = self.task.take() {
            (self.latest, self.is_new) = (Some(result), true);
        }
        self.latest.as_mut()
    }

    pub fn value(&mut self) -> Option<&mut T> {
        self.result()?.as_mut().ok()
    }
}
