//! An editor's sessions, each with the kernel of its folder.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use agent_client_protocol::v1::schema::*;
use papr_protocol::{Error, Mode, Result, Status, request};
use papr_runtime::{Kernel, Options};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use crate::{Connection, turn, updates::Updates};

/// A folder, and the servers that the editor gave for it.
type Place = (PathBuf, Map<String, Value>);

pub struct Editor {
    options: Options,
    kernels: Mutex<HashMap<Place, Kernel>>,
    sessions: Mutex<HashMap<String, Kernel>>,
}

impl Editor {
    pub fn new(options: Options) -> Self {
        Self { options, kernels: Mutex::default(), sessions: Mutex::default() }
    }

    fn kernel_for(&self, folder: &Path, servers: &[McpServer]) -> Result<Kernel> {
        let key = (folder.to_owned(), servers.iter().filter_map(server_entry).collect());
        let mut kernels = self.kernels.lock();
        if let Some(kernel) = kernels.get(&key) {
            return Ok(kernel.clone());
        }
        let mut options = self.options.clone();
        (options.folder, options.overrides.servers) = key.clone();
        Ok(kernels.entry(key).or_insert(Kernel::start(options)?).clone())
    }

    fn kernel_of(&self, session: &SessionId) -> Result<(Kernel, String)> {
        let (session, sessions) = (session.to_string(), self.sessions.lock());
        let kernel = sessions
            .get(&session)
            .ok_or_else(|| Error::invalid(format!("session {session} is not open")))?;
        Ok((kernel.clone(), session))
    }

    pub async fn create(&self, request: NewSessionRequest) -> Result<NewSessionResponse> {
        let kernel = self.kernel_for(&request.cwd, &request.mcp_servers)?;
        let status = kernel.call(request::CreateSession { settings: None }).await?;
        self.sessions.lock().insert(status.session.id.clone(), kernel);
        Ok(NewSessionResponse::new(status.session.id.clone()).modes(modes(&status)))
    }

    pub async fn load(
        &self,
        request: LoadSessionRequest,
        connection: &Connection,
    ) -> Result<LoadSessionResponse> {
        let (kernel, session) =
            (self.kernel_for(&request.cwd, &request.mcp_servers)?, request.session_id.to_string());
        let status = kernel.call(request::OpenSession { session: Some(session.clone()) }).await?;
        self.sessions.lock().insert(session.clone(), kernel.clone());
        let mut updates = Updates::new(connection, &session, &kernel);
        for entry in kernel.call(request::Transcript { session }).await? {
            updates.replay(&entry.item);
        }
        self.offer_commands(&request.session_id, connection).await?;
        Ok(LoadSessionResponse::new().modes(modes(&status)))
    }

    pub async fn offer_commands(&self, session: &SessionId, connection: &Connection) -> Result<()> {
        let (kernel, session) = self.kernel_of(session)?;
        let commands =
            kernel.call(request::ListCommands { session: Some(session.clone()) }).await?;
        let commands = commands
            .into_iter()
            .map(|command| AvailableCommand::new(command.name, command.description));
        let update = SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(
            commands.collect(),
        ));
        Updates::new(connection, &session, &kernel).send(update);
        Ok(())
    }

    pub async fn list(
        &self,
        request: ListSessionsRequest,
        _: &Connection,
    ) -> Result<ListSessionsResponse> {
        let folder = request.cwd.unwrap_or_else(|| self.options.folder.clone());
        let sessions = self
            .kernel_for(&folder, &[])?
            .call(request::ListSessions { archived: false, search: None })
            .await?;
        let sessions = sessions
            .into_iter()
            .map(|info| SessionInfo::new(info.id, info.workspace).title(info.title));
        Ok(ListSessionsResponse::new(sessions.collect()))
    }

    pub async fn close(
        &self,
        request: CloseSessionRequest,
        _: &Connection,
    ) -> Result<CloseSessionResponse> {
        let (kernel, session) = self.kernel_of(&request.session_id)?;
        self.sessions.lock().remove(&session);
        kernel.call(request::CloseSession { session }).await.map(|()| CloseSessionResponse::new())
    }

    pub async fn set_mode(
        &self,
        request: SetSessionModeRequest,
        _: &Connection,
    ) -> Result<SetSessionModeResponse> {
        let (kernel, session) = self.kernel_of(&request.session_id)?;
        let mode = Some(request.mode_id.to_string().parse()?);
        kernel.call(request::UpdateSession { mode, ..request::UpdateSession::of(session) }).await?;
        Ok(SetSessionModeResponse::new())
    }

    pub async fn prompt(
        &self,
        request: PromptRequest,
        connection: &Connection,
    ) -> Result<PromptResponse> {
        let (kernel, session) = self.kernel_of(&request.session_id)?;
        turn::run(&kernel, &session, crate::prompt::parts(request.prompt)?, connection)
            .await
            .map(PromptResponse::new)
    }

    pub async fn cancel(&self, session: &SessionId) -> Result<()> {
        let (kernel, session) = self.kernel_of(session)?;
        kernel.call(request::Cancel { session }).await.map(drop)
    }

    pub async fn shut_down(&self) -> Result<()> {
        let (kernels, mut result) = (std::mem::take(&mut *self.kernels.lock()), Ok(()));
        for kernel in kernels.values() {
            kernel.hurry();
            result = result.and(kernel.shut_down().await);
        }
        result
    }
}

fn modes(status: &Status) -> SessionModeState {
    let modes = [
        (Mode::Ask, "Ask", "Answers, and changes nothing"),
        (Mode::Plan, "Plan", "Studies the code and writes a plan"),
        (Mode::Agent, "Agent", "Edits files and runs commands in the sandbox"),
    ];
    let modes = modes.map(|(mode, name, description)| {
        SessionMode::new(mode.name(), name).description(description)
    });
    SessionModeState::new(status.session.settings.mode.name(), modes.into())
}

/// As mcp.json would have it.
fn server_entry(server: &McpServer) -> Option<(String, Value)> {
    let remote = |kind, url, headers: &[HttpHeader]| {
        let headers: HashMap<_, _> =
            headers.iter().map(|header| (&header.name, &header.value)).collect();
        json!({"type": kind, "url": url, "headers": headers})
    };
    Some(match server {
        McpServer::Http(server) => {
            (server.name.clone(), remote("http", &server.url, &server.headers))
        }
        McpServer::Sse(server) => {
            (server.name.clone(), remote("sse", &server.url, &server.headers))
        }
        McpServer::Stdio(server) => {
            let env: HashMap<_, _> =
                server.env.iter().map(|variable| (&variable.name, &variable.value)).collect();
            (
                server.name.clone(),
                json!({"command": server.command, "args": server.args, "env": env}),
            )
        }
        _ => return None,
    })
}
