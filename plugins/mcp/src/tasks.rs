//! Runs the service's requests side by side, as futures over the host's `wait`.
//!
//! There are only ever a few tasks, so all are polled after each event, and none needs a waker.

use std::{
    cell::RefCell,
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use papr::{
    host::{self, Handle},
    inbox::{self, Message, Request},
};

type Work = Pin<Box<dyn Future<Output = ()>>>;

#[derive(Default)]
struct Round {
    wanted: Vec<Handle>,
    ready: Option<Handle>,
    deadline: Option<Instant>,
    /// Something has changed that a task may be waiting for.
    stirred: bool,
    spawned: Vec<Work>,
}

thread_local!(static ROUND: RefCell<Round> = RefCell::default());

/// Gives each request a task, which is dropped if the request is cancelled.
pub fn serve<F: Future<Output = ()> + 'static>(start: impl Fn(Request) -> F) -> ! {
    let mut tasks: Vec<(Option<u64>, Work)> = Vec::new();
    let (arrivals, mut context) = (inbox::arrivals(), Context::from_waker(Waker::noop()));
    loop {
        ROUND.with_borrow_mut(|round| {
            (round.deadline, round.stirred) = (None, false);
            round.wanted.clear();
            tasks.splice(..0, round.spawned.drain(..).map(|work| (None, work)));
        });
        tasks.retain_mut(|(request, work)| {
            request.iter().copied().for_each(inbox::act_for);
            work.as_mut().poll(&mut context).is_pending()
        });
        let idle = ROUND.with_borrow_mut(|round| {
            round.wanted.push(arrivals);
            (!round.stirred).then(|| (std::mem::take(&mut round.wanted), round.deadline))
        });
        let Some((wanted, deadline)) = idle else { continue };
        let time = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let ready = host::wait(&wanted, time);
        ROUND.with_borrow_mut(|round| round.ready = ready);
        while let Some(message) = (ready == Some(arrivals)).then(inbox::take).flatten() {
            match message {
                Message::Request(request) => {
                    tasks.push((Some(request.id), Box::pin(start(request))))
                }
                Message::Cancelled(id) => tasks.retain(|(request, _)| *request != Some(id)),
            }
        }
    }
}

/// Starts work that outlives the request which called for it.
pub fn spawn(work: impl Future<Output = ()> + 'static) {
    ROUND.with_borrow_mut(|round| round.spawned.push(Box::pin(work)));
    stir();
}

/// Must follow every change that an [`until`] may be waiting for.
pub fn stir() {
    ROUND.with_borrow_mut(|round| round.stirred = true);
}

pub async fn until<T>(mut check: impl FnMut() -> Option<T>) -> T {
    poll_fn(|_| check().map_or(Poll::Pending, Poll::Ready)).await
}

pub async fn ready(handle: Handle) {
    let check = |round: &mut Round| {
        let ready = round.ready.take_if(|ready| *ready == handle);
        round.wanted.extend(ready.is_none().then_some(handle));
        ready
    };
    until(|| ROUND.with_borrow_mut(check)).await;
}

pub async fn sleep(time: Duration) {
    let end = Instant::now() + time;
    let check = |round: &mut Round| {
        if Instant::now() >= end {
            return Some(());
        }
        round.deadline = Some(round.deadline.map_or(end, |other| other.min(end)));
        None
    };
    until(|| ROUND.with_borrow_mut(check)).await;
}

/// The result of whichever ends first.
pub async fn race<T>(first: impl Future<Output = T>, second: impl Future<Output = T>) -> T {
    let (mut first, mut second) = (pin!(first), pin!(second));
    poll_fn(|context| match first.as_mut().poll(context) {
        Poll::Pending => second.as_mut().poll(context),
        ready => ready,
    })
    .await
}

/// None if the time passes first.
pub async fn within<T>(time: Duration, work: impl Future<Output = T>) -> Option<T> {
    let late = async {
        sleep(time).await;
        None
    };
    race(async { Some(work.await) }, late).await
}
