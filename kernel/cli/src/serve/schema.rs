//! The protocol's JSON Schema, generated from its types.

use papr_protocol::{Description, Failure, Hook, HookReply, Round, SessionCall, Setup, request};
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use super::{CancelRequest, Notification, Subscribe, Unsubscribe};

pub fn schema() -> Value {
    let mut types = SchemaGenerator::default();
    let (mut methods, nothing) = (request::schemas(&mut types), types.subschema_for::<()>());
    methods.extend([
        ("session/subscribe", types.subschema_for::<Subscribe>(), nothing.clone()),
        ("session/unsubscribe", types.subschema_for::<Unsubscribe>(), nothing.clone()),
        ("request/cancel", types.subschema_for::<CancelRequest>(), nothing),
    ]);
    let method = |(name, params, result): (&str, _, _)| {
        (name.to_owned(), json!({"params": params, "result": result}))
    };
    let methods: Map<_, _> = methods.into_iter().map(method).collect();
    let event = types.subschema_for::<Notification>();
    // What plugins exchange with the kernel is defined here too, for authors who do not use the Rust SDK.
    types.subschema_for::<(
        Description,
        Hook,
        HookReply,
        SessionCall,
        Setup,
        Round,
        Failure,
        papr_protocol::CommandOutput,
    )>();
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Papr's protocol",
        "methods": methods,
        "notifications": {"event": {"params": event}},
        "$defs": types.take_definitions(true),
    })
}
