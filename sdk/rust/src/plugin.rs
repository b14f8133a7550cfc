//! What a plugin offers, put together from plain functions.

use papr_protocol::{
    CommandOutput, CommandSpec, Hook, HookReply, Mode, Result, ToolOutput, ToolSpec,
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use crate::provider::{Provider, ProviderExport};

type Handler<T> = Box<dyn Fn(&str) -> Result<T>>;
type Discover<T> = fn() -> Result<Vec<T>>;
type Run = fn(&str, &str) -> Result<CommandOutput>;

/// Pass it to [`export!`](crate::export).
#[derive(Default)]
pub struct Plugin {
    pub(crate) tools: Vec<Tool>,
    pub(crate) commands: Vec<(CommandSpec, Handler<CommandOutput>)>,
    pub(crate) found_commands: Option<(Discover<CommandSpec>, Run)>,
    pub(crate) methods: Vec<(&'static str, Handler<String>)>,
    pub(crate) hook: Option<Handler<String>>,
    pub(crate) provider: Option<ProviderExport>,
    pub(crate) service: Option<fn() -> Result<()>>,
}

impl Plugin {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// A slash command. `run` gets the text after its name.
    pub fn command(
        mut self,
        name: &str,
        usage: &str,
        description: &str,
        run: impl Fn(&str) -> Result<CommandOutput> + 'static,
    ) -> Self {
        let spec =
            CommandSpec { name: name.into(), usage: usage.into(), description: description.into() };
        self.commands.push((spec, Box::new(run)));
        self
    }

    /// Commands that are known only at run time. `run` gets a command's name and the text after it.
    pub fn discover_commands(mut self, discover: Discover<CommandSpec>, run: Run) -> Self {
        self.found_commands = Some((discover, run));
        self
    }

    /// A call that hosts can make by name.
    pub fn method<P: DeserializeOwned + 'static, R: Serialize + 'static>(
        mut self,
        name: &'static str,
        call: fn(P) -> Result<R>,
    ) -> Self {
        let handler =
            move |params: &str| Ok(serde_json::to_string(&call(serde_json::from_str(params)?)?)?);
        self.methods.push((name, Box::new(handler)));
        self
    }

    /// Gets the events that the manifest's `[hooks]` lists.
    pub fn hook(mut self, handle: fn(Hook) -> Result<HookReply>) -> Self {
        let handler =
            move |event: &str| Ok(serde_json::to_string(&handle(serde_json::from_str(event)?)?)?);
        self.hook = Some(Box::new(handler));
        self
    }

    pub fn provider<P: Provider>(mut self) -> Self {
        self.provider = Some(ProviderExport::of::<P>());
        self
    }

    /// The loop of a long-lived plugin, which takes its calls from [`inbox`](crate::inbox).
    pub fn service(mut self, run: fn() -> Result<()>) -> Self {
        self.service = Some(run);
        self
    }
}

/// A tool is a function from an argument struct. The struct's doc comment describes the tool to the model, and its
/// fields' describe the parameters.
pub struct Tool {
    pub(crate) spec: ToolSpec,
    /// Called only for `describe`, since a call has no use for the schema.
    pub(crate) schema: fn() -> (String, serde_json::Value),
    pub(crate) call: Handler<ToolOutput>,
}

impl Tool {
    pub fn new<A, O>(name: &str, call: fn(A) -> Result<O>) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        O: Into<ToolOutput> + 'static,
    {
        Self {
            spec: ToolSpec { name: name.into(), ..ToolSpec::default() },
            schema: crate::schema::of::<A>,
            call: Box::new(move |arguments| Ok(call(serde_json::from_str(arguments)?)?.into())),
        }
    }

    /// It changes nothing, and so may run beside other such calls.
    pub fn read_only(mut self) -> Self {
        self.spec.read_only = true;
        self
    }

    /// It is left out of requests until the model searches for it.
    pub fn deferred(mut self) -> Self {
        self.spec.deferred = true;
        self
    }

    /// Only these modes have it.
    pub fn modes(mut self, modes: &[Mode]) -> Self {
        self.spec.modes = modes.to_vec();
        self
    }
}
