//! The Agent Client Protocol, as an adapter on the kernel's own, so that editors can drive Papr.

mod editor;
mod prompt;
mod turn;
mod updates;

use std::sync::Arc;

use agent_client_protocol::{
    self as acp, Agent, Client, JsonRpcResponse, Stdio, on_receive_notification,
    on_receive_request,
    v1::{ConnectionTo, Responder, schema::*},
};
use editor::Editor;
use papr_protocol::{Error, ErrorKind, Result};
use papr_runtime::Options;

type Connection = ConnectionTo<Client>;

/// Speaks on standard input and output until the editor hangs up. Each session's folder gets a kernel with these options.
pub async fn serve(options: Options, stop: impl Future<Output = ()>) -> Result<()> {
    let editor = Arc::new(Editor::new(options));
    macro_rules! handle {
        ($request:ty, $method:ident) => {{
            let editor = editor.clone();
            async move |request: $request, responder, connection: Connection| {
                let (editor, own) = (editor.clone(), connection.clone());
                // Not in the handler itself, which would hold up the cancel and the answers that a turn waits for.
                connection.spawn(async move { respond(responder, editor.$method(request, &own).await) })
            }
        }};
    }
    let (for_new, for_cancel) = (editor.clone(), editor.clone());
    let connection = Agent
        .v1()
        .name("papr")
        .on_receive_request(
            async |_: InitializeRequest, responder, _| responder.respond(introduction()),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: NewSessionRequest, responder, connection: Connection| {
                let created = for_new.create(request).await;
                let session = created.as_ref().ok().map(|created| created.session_id.clone());
                respond(responder, created)?;
                // Only now does the editor know the session that this is about.
                if let Some(session) = session {
                    drop(for_new.offer_commands(&session, &connection).await);
                }
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(handle!(LoadSessionRequest, load), on_receive_request!())
        .on_receive_request(handle!(ListSessionsRequest, list), on_receive_request!())
        .on_receive_request(handle!(CloseSessionRequest, close), on_receive_request!())
        .on_receive_request(handle!(SetSessionModeRequest, set_mode), on_receive_request!())
        .on_receive_request(handle!(PromptRequest, prompt), on_receive_request!())
        .on_receive_notification(
            async move |cancel: CancelNotification, _| {
                drop(for_cancel.cancel(&cancel.session_id).await);
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(Stdio::new());
    let ended = tokio::select! {
        ended = connection => ended.map_err(Error::failed),
        () = stop => Ok(()),
    };
    editor.shut_down().await.and(ended)
}

fn introduction() -> InitializeResponse {
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true).sse(true))
        .session_capabilities(
            SessionCapabilities::new()
                .list(SessionListCapabilities::new())
                .close(SessionCloseCapabilities::new()),
        );
    InitializeResponse::new(acp::schema::ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("papr", env!("CARGO_PKG_VERSION")).title("Papr"))
}

fn respond<T: JsonRpcResponse>(responder: Responder<T>, result: Result<T>) -> acp::Result<()> {
    responder.respond_with_result(result.map_err(|error| {
        let mut answer = if error.kind == ErrorKind::Invalid {
            acp::Error::invalid_params()
        } else {
            acp::Error::internal_error()
        };
        answer.message = error.message;
        answer
    }))
}
