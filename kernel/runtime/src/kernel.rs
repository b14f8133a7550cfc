//! The kernel as hosts use it: typed requests in, events out.

mod connect;

use std::{path::PathBuf, sync::Arc, time::Duration};

use papr_capabilities::Places;
use papr_compiler::Bundled;
use papr_core::{Caller, Policy, Session, Sessions, Subscription};
use papr_protocol::{
    Decision, Error, Mode, Part, Result,
    request::{self, Call, Remembered, Request, UpdateSession},
};
use serde_json::{Value, to_value};

use crate::{
    config::{self, Overrides},
    runtime::{ForCore, Runtime, stop_services},
};

const CARRY_OUT_THE_PLAN: &str = "I accept the plan. Carry it out, and verify it as it says.";

#[derive(Clone)]
pub struct Options {
    /// Where Papr was started. The workspace is the repository that encloses it.
    pub folder: PathBuf,
    pub plugins: &'static [Bundled],
    /// The host shows approvals and questions to somebody.
    pub attended: bool,
    /// `--yes`.
    pub approve_contained: bool,
    /// `--trust`.
    pub trust: bool,
    pub overrides: Overrides,
}

/// One workspace's kernel. Clones share it.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) sessions: Arc<Sessions>,
}

impl Kernel {
    /// Reads the configuration and the manifests. No plugin is loaded and no database opened until one is needed.
    pub fn start(options: Options) -> Result<Self> {
        Self::start_in(crate::find_places(&options.folder)?, options)
    }

    pub(crate) fn start_in(places: Places, options: Options) -> Result<Self> {
        crate::logging::start(places.data.join("papr.log"));
        let runtime = Runtime::new(places, options.plugins, options.overrides, options.trust)?;
        let config = &runtime.loaded().config;
        let policy = Policy {
            attended: options.attended,
            approve_contained: options.approve_contained,
            rights: config.allow.clone(),
            max_rounds: config.max_rounds(),
            max_cost: config.max_cost,
            retries: config.retries.unwrap_or(5),
            retry_delay: Duration::from_millis(config.retry_delay_ms.unwrap_or(500)),
        };
        let (places, plugins) = (&runtime.places, Arc::new(ForCore(runtime.clone())));
        let sessions = Arc::new(Sessions::new(
            &places.data,
            &places.workspace,
            &places.start,
            plugins,
            policy,
        ));
        runtime.sessions.get_or_init(|| Arc::downgrade(&sessions));
        Ok(Self { runtime, sessions })
    }

    pub fn places(&self) -> &Places {
        &self.runtime.places
    }

    /// What was ignored in the configuration and the plugins, and why. Each session starts with these as notices.
    pub fn warnings(&self) -> Vec<String> {
        let loaded = self.runtime.loaded();
        [&loaded.config.warnings[..], &loaded.catalog.warnings].concat()
    }

    pub async fn call<C: Call>(&self, request: C) -> Result<C::Reply> {
        Ok(serde_json::from_value(self.request(request.into()).await?)?)
    }

    /// Follows an open session, starting with its entries after `after`.
    pub fn subscribe(&self, session: &str, after: u64) -> Result<Subscription> {
        self.sessions.get(session)?.subscribe(after)
    }

    /// Ends background hooks now, so that shutting down does not wait for them.
    pub fn hurry(&self) {
        self.sessions.hurry();
    }

    /// Closes every session, stops every child process, and writes what is left to disk.
    pub async fn shut_down(&self) -> Result<()> {
        let saved = self.sessions.shut_down().await;
        stop_services(&self.runtime, &self.runtime.loaded()).await;
        saved
    }

    pub async fn request(&self, request: Request) -> Result<Value> {
        let (runtime, sessions, places) = (&self.runtime, &*self.sessions, self.places());
        self.refresh_plugins(&request).await;
        Ok(match request {
            Request::CreateSession(r) => {
                let settings = r.settings.unwrap_or_else(|| runtime.default_settings());
                self.greet(&sessions.create(settings).await?)
            }
            Request::OpenSession(r) => self.greet(&sessions.open(r.session.as_deref()).await?),
            Request::CloseSession(r) => to_value(sessions.close(&r.session).await?),
            Request::ListSessions(r) => to_value(sessions.list(r.archived, r.search.as_deref())?),
            Request::Transcript(r) => to_value(sessions.transcript(&r.session)?),
            Request::SessionStatus(r) => to_value(sessions.get(&r.session)?.status()),
            Request::UpdateSession(r) => to_value(sessions.update(r).await?),
            Request::ForkSession(r) => to_value(sessions.fork(&r.session, r.before)?),
            Request::DeleteSession(r) => {
                let id = sessions.find(&r.session)?.id;
                to_value(sessions.delete(&id).await.map(|()| runtime.checkpoints.forget(&id))?)
            }
            Request::Prompt(r) => {
                to_value(sessions.get(&r.session)?.prompt(r.content, r.steer, r.output_schema)?)
            }
            Request::Cancel(r) => to_value(sessions.get(&r.session)?.cancel()),
            Request::AcceptPlan(r) => to_value(self.accept_plan(&r.session).await?),
            Request::AnswerApproval(r) => {
                to_value(sessions.get(&r.session)?.answer_approval(r.id, r.decision, r.right)?)
            }
            Request::AnswerQuestion(r) => {
                to_value(sessions.get(&r.session)?.answer_question(r.id, r.answers)?)
            }
            Request::ListRights(r) => to_value(self.rights(r.session.as_deref())?),
            Request::GrantRight(r) => {
                to_value(sessions.grant(&config::absolute(&r.right, places, &places.start))?)
            }
            Request::RevokeRight(r) => {
                to_value(sessions.revoke(&config::absolute(&r.right, places, &places.start)).await?)
            }
            Request::ListTools(r) => {
                to_value(self.within(r.session, async |caller| caller.tools().await).await?)
            }
            Request::CallTool(r) => {
                let call = async |caller: Caller| {
                    Ok(caller.session.shorten(caller.call_tool(&r.name, r.arguments).await))
                };
                to_value(self.within(r.session, call).await?)
            }
            Request::ListCommands(r) => {
                let commands = self
                    .within(r.session, async |caller| Ok(runtime.commands(&caller).await))
                    .await?;
                to_value(commands.into_iter().map(|(_, spec)| spec).collect::<Vec<_>>())
            }
            Request::CallMethod(r) => {
                let call = async |caller: Caller| {
                    runtime.call_method(&caller, &r.plugin, &r.method, &r.params).await
                };
                Ok(self.within(r.session, call).await?)
            }
            Request::ListPlugins(_) => to_value(runtime.list_plugins()?),
            Request::OfferPlugin(r) => to_value(runtime.offer_plugin(&r.source, r.project).await?),
            Request::OfferUpdate(r) => to_value(runtime.offer_update(&r.name).await?),
            Request::OfferPinned(_) => to_value(runtime.offer_pinned().await?),
            Request::InstallPlugin(r) => to_value(runtime.install_plugin(&r.offer).await?),
            Request::ConfigurePlugin(r) => to_value(self.configure_plugin(r).await?),
            Request::InspectPlugin(r) => to_value(self.inspect_plugin(&r.name)?),
            Request::RemovePlugin(r) => to_value(runtime.remove_plugin(&r.name).await?),
            Request::ListProviders(_) => to_value(runtime.list_providers()?),
            Request::Connect(r) => to_value(self.connect(r).await?),
            Request::ListModels(r) => {
                to_value(runtime.list_models(r.provider.as_deref(), r.remote).await?)
            }
            Request::GetConfig(r) => Ok(config::get(places, r.key.as_deref())?),
            Request::SetConfig(r) => to_value(self.configure(&[(r.key, r.value)]).await?),
            Request::ListServers(_) => to_value(runtime.list_servers()?),
            Request::AddServer(r) => to_value(runtime.add_server(r).await?),
            Request::RemoveServer(r) => to_value(runtime.remove_server(&r.name).await?),
            Request::TestServer(r) => to_value(runtime.test_server(&r.name).await?),
            Request::StartLogin(r) => to_value(runtime.start_login(&r.name).await?),
            Request::AwaitLogin(r) => to_value(runtime.await_login(&r.name).await?),
            Request::TrustStatus(_) => to_value(self.trust(None).await?),
            Request::SetTrust(r) => to_value(self.trust(Some(r.trusted)).await?),
            Request::Rewind(r) => {
                to_value(runtime.rewind(&sessions.get(&r.session)?, r.options).await?)
            }
            Request::ListCheckpoints(r) => {
                let id = sessions.find(&r.session)?.id;
                to_value(runtime.list_checkpoints(id, &sessions.transcript(&r.session)?).await?)
            }
        }?)
    }

    /// Plugins change between turns, never within one.
    async fn refresh_plugins(&self, request: &Request) {
        let id = match request {
            Request::Prompt(r) => Some(&r.session),
            Request::ListTools(r) => r.session.as_ref(),
            Request::CallTool(r) => r.session.as_ref(),
            Request::ListPlugins(_) => None,
            _ => return,
        };
        if !self.runtime.plugins_have_changed() || self.sessions.is_busy() {
            return;
        }
        let session = id.and_then(|id| self.sessions.get(id).ok());
        for warning in self.runtime.refresh_plugins().await {
            match &session {
                Some(session) => session.warn_once(warning),
                None => tracing::warn!("{warning}"),
            }
        }
    }

    fn greet(&self, session: &Arc<Session>) -> serde_json::Result<Value> {
        // The status comes first, so that a host which follows from its number sees the warnings.
        let status = to_value(session.status());
        self.warnings().into_iter().for_each(|warning| session.warn_once(warning));
        status
    }

    /// Does something in an open session, or in one that ends with it.
    async fn within<T>(
        &self,
        session: Option<String>,
        work: impl AsyncFnOnce(Caller) -> Result<T>,
    ) -> Result<T> {
        if let Some(id) = session {
            return work(Caller::new(&self.sessions.get(&id)?)).await;
        }
        let caller = self.runtime.detached()?;
        let result = work(caller.clone()).await;
        caller.session.close().await;
        result
    }

    async fn accept_plan(&self, id: &str) -> Result<()> {
        let session = self.sessions.get(id)?;
        let status = session.status();
        if session.mode() != Mode::Plan
            || status.busy
            || session.transcript(0, &["assistant"])?.is_empty()
        {
            return Err(Error::conflict(
                "there is no finished plan to accept. Ask for one in plan mode first",
            ));
        }
        self.sessions
            .update(UpdateSession { mode: Some(Mode::Agent), ..UpdateSession::of(id) })
            .await?;
        session.prompt(vec![Part::text(CARRY_OUT_THE_PLAN)], false, None)
    }

    fn rights(&self, session: Option<&str>) -> Result<Vec<Remembered>> {
        let own = session
            .map(|id| self.sessions.get(id))
            .transpose()?
            .map(|session| session.session_rights());
        let own =
            own.into_iter().flatten().map(|right| Remembered { right, span: Decision::Session });
        Ok(self
            .sessions
            .rights()?
            .into_iter()
            .map(|right| Remembered { right, span: Decision::Always })
            .chain(own)
            .collect())
    }

    pub(crate) async fn configure(&self, changes: &[(String, Value)]) -> Result<()> {
        let loaded = self.runtime.loaded();
        config::set(self.places(), changes, |config| match &config.provider {
            Some(name) => loaded
                .provider_as(name, config.providers.get(name).cloned().unwrap_or_default())
                .map(drop),
            None => Ok(()),
        })?;
        self.runtime.reload().await
    }

    async fn trust(&self, trusted: Option<bool>) -> Result<request::Trust> {
        let files = self.runtime.loaded().catalog.project_files();
        if let Some(trusted) = trusted {
            self.runtime.trust.set(&files, trusted)?;
            self.runtime.reload().await?;
        }
        self.runtime.trust.status(&files)
    }
}
