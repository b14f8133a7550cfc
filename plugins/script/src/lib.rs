//! The `script` tool: JavaScript that calls other tools, so that the model can loop and filter in one round.

use std::cell::RefCell;

use boa_engine::{
    Context, JsArgs, JsNativeError, JsResult, JsString, JsValue, NativeFunction, Source,
};
use papr::prelude::*;

const MAX_OUTPUT_BYTES: usize = 4 << 20;

/// Run JavaScript that loops over or filters other tools' results in one round. `tools.NAME({...})` returns a tool's
/// text, or throws its error. You see only what console.log prints. No imports or fetch.
#[derive(Deserialize, JsonSchema)]
struct Script {
    code: String,
}

#[derive(Default)]
struct Printed {
    text: String,
    failed: bool,
}

thread_local! {
    /// Each call has an instance of its own.
    static PRINTED: RefCell<Printed> = RefCell::default();
}

fn script(Script { code }: Script) -> Result<ToolOutput> {
    let ended = run(&code);
    let Printed { mut text, failed } = PRINTED.take();
    if let Err(error) = &ended {
        text += &format!("Stopped: {error}");
    } else if text.is_empty() {
        text += "The script printed nothing. Use console.log for what you want to see.";
    }
    Ok(ToolOutput { is_error: failed || ended.is_err(), ..text.into() })
}

fn run(code: &str) -> JsResult<()> {
    let context = &mut Context::default();
    let host = [call, print].map(|function| {
        NativeFunction::from_fn_ptr(function).to_js_function(context.realm()).into()
    });
    let prelude =
        context.eval(Source::from_bytes(concat!("(", include_str!("prelude.js"), ")")))?;
    let runner = invoke(&prelude, &host, context)?;
    invoke(&runner, &[JsString::from(code).into()], context)?;
    context.run_jobs()
}

fn invoke(function: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    function.as_callable().ok_or_else(JsNativeError::typ)?.call(
        &JsValue::undefined(),
        arguments,
        context,
    )
}

fn text(arguments: &[JsValue], index: usize, context: &mut Context) -> JsResult<String> {
    Ok(arguments.get_or_undefined(index).to_string(context)?.to_std_string_lossy())
}

fn call(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let (name, json) = (text(arguments, 0, context)?, text(arguments, 1, context)?);
    let called = papr::serde_json::from_str(&json)
        .map_err(Error::from)
        .and_then(|json| papr::session::call_tool(&name, json));
    match called.unwrap_or_else(ToolOutput::error) {
        output if output.is_error => {
            Err(JsNativeError::error().with_message(format!("{name}: {}", output.text())).into())
        }
        output => Ok(JsString::from(output.text()).into()),
    }
}

fn print(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let line = text(arguments, 0, context)? + "\n";
    PRINTED.with_borrow_mut(|printed| {
        if printed.text.len() + line.len() > MAX_OUTPUT_BYTES && !printed.failed {
            printed.failed = true;
            printed.text += "Stopped: the script printed over 4 MB.\n";
        }
        if printed.failed {
            return Err(JsNativeError::range().with_message("too much output").into());
        }
        papr::ui::progress(&line);
        printed.text += &line;
        printed.failed = arguments.get_or_undefined(1).to_boolean();
        Ok(JsValue::undefined())
    })
}

papr::export!(Plugin::new().tool(Tool::new("script", script)));
