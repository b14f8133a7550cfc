//! HTTP requests.

use std::time::Duration;

use papr_capabilities::http::{self, Exchange};
use papr_protocol::{Error, Result};
use wasmtime::component::Resource;

use super::{
    Answer, Handle,
    wit::{
        self,
        http::{Part, Request, Response},
    },
};
use crate::guest::Guest;

/// Its bytes count against the plugin's memory.
#[derive(Default)]
pub struct Buffer {
    bytes: http::Buffer,
    size: usize,
}

impl Guest {
    fn exchange(&mut self, id: u64) -> Result<&mut Exchange> {
        match self.handles.get_mut(&id) {
            Some(Handle::Exchange(exchange)) => Ok(exchange),
            _ => Err(Error::not_found("no such request is open")),
        }
    }
}

impl wit::http::HostBuffer for Guest {
    async fn new(&mut self) -> wasmtime::Result<Resource<Buffer>> {
        Ok(self.table.push(Buffer::default())?)
    }

    async fn append(&mut self, buffer: Resource<Buffer>, bytes: Vec<u8>) -> Answer<()> {
        self.budget.take(bytes.len()).map_err(Error::too_large)?;
        let buffer = self.table.get_mut(&buffer).map_err(Error::invalid)?;
        buffer.bytes.append(&bytes);
        buffer.size += bytes.len();
        Ok(())
    }

    async fn drop(&mut self, buffer: Resource<Buffer>) -> wasmtime::Result<()> {
        self.budget.give_back(self.table.delete(buffer)?.size);
        Ok(())
    }
}

impl wit::http::Host for Guest {
    async fn send(&mut self, request: Request, parts: Vec<Part>) -> Answer<u64> {
        let Request { method, url, headers, credential, idle_timeout_ms } = request;
        let effect = self.effect(|| {
            let with = credential.iter().map(|name| format!(" with `{name}`")).collect::<String>();
            format!("{method} {url}{with}")
        });
        let mut grant = self.plugin.http_grant(&self.runtime.places, credential.as_deref())?;
        if let Some(service) = self.model_service.clone() {
            grant.origins.extend(service.origins);
            grant.credentials.extend(service.credentials);
        }
        let mut body = Vec::new();
        for part in parts {
            match part {
                Part::Bytes(bytes) => body.push(bytes.into()),
                Part::Buffer(buffer) => {
                    body.extend(self.table.get(&buffer).map_err(Error::invalid)?.bytes.pieces())
                }
            }
        }
        let mut request = http::Request {
            method,
            url,
            headers,
            credential,
            idle_timeout: Duration::from_millis(idle_timeout_ms),
            body,
        };
        if let Some(endpoint) = &self.plugin.endpoint {
            grant = endpoint.address(&self.runtime.http, &mut request).await?;
        }
        let exchange = effect.end(self.runtime.http.send(&grant, request))?;
        Ok(self.add_handle(Handle::Exchange(Box::new(exchange)))?)
    }

    async fn head(&mut self, exchange: u64) -> Answer<Response> {
        let http::Head { status, headers } = self.exchange(exchange)?.head().await?;
        Ok(Response { status, headers })
    }

    async fn read(&mut self, exchange: u64) -> Answer<Option<Vec<u8>>> {
        let bytes = self.exchange(exchange)?.read().await?;
        if bytes.is_some() {
            self.rested();
        }
        Ok(bytes)
    }

    async fn close(&mut self, exchange: u64) {
        if let Some(Handle::Exchange(exchange)) = self.handles.remove(&exchange) {
            exchange.close();
        }
    }
}
