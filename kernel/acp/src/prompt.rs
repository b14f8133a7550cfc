//! An editor's prompt, with what it attached, as the kernel takes it.

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResource, EmbeddedResourceResource};
use base64::{Engine, engine::general_purpose::STANDARD};
use papr_protocol::{Error, Part, Result};

pub fn parts(blocks: Vec<ContentBlock>) -> Result<Vec<Part>> {
    // An editor splits the sentence round each file that it mentions, so the text is joined again.
    let (mut text, mut attached) = (String::new(), Vec::new());
    for block in blocks {
        match block {
            ContentBlock::Text(piece) => text += &piece.text,
            ContentBlock::ResourceLink(link) => text += &link.uri,
            ContentBlock::Resource(EmbeddedResource {
                resource: EmbeddedResourceResource::TextResourceContents(file),
                ..
            }) => {
                text += &file.uri;
                attached.push(Part::text(format!(
                    "<attached uri={:?}>\n{}\n</attached>",
                    file.uri, file.text
                )));
            }
            ContentBlock::Image(image) => {
                let bytes = STANDARD
                    .decode(image.data)
                    .map_err(|error| Error::invalid(error).about("the image"))?;
                let checked = papr_protocol::image("the image", &bytes, bytes.len() as u64);
                attached.push(
                    checked
                        .ok_or_else(|| {
                            Error::invalid("the image is not a PNG, JPEG, GIF or WebP")
                        })??
                        .0,
                );
            }
            _ => return Err(Error::invalid("Papr takes only text, text files and images")),
        }
    }
    Ok(std::iter::once(Part::text(text)).chain(attached).collect())
}
